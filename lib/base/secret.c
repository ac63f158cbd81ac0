/* SPDX-License-Identifier: MIT */
#include "base/secret.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"

/* Where LoadCredential=NAME looks, so that --check-config also works outside the unit. */
#define CREDENTIAL_STORE "/etc/credstore"

static void wipe_buffer(struct buffer *buffer) {
    if (buffer->data)
        explicit_bzero(buffer->data, buffer->capacity);
    buffer_done(buffer);
}

int secret_read(const char *source, void *field, struct error *error) {
    const char *credential = skip_prefix(source, "credential:"), *start, *end;
    CLEANUP(wipe_buffer) struct buffer content = {0};
    struct secret *secret = field;
    char path[PATH_MAX];
    int r;

    if (credential) {
        const char *folder = getenv("CREDENTIALS_DIRECTORY");

        snprintf(path, sizeof(path), "%s/%s", folder ? folder : CREDENTIAL_STORE, credential);
        source = path;
    }

    r = file_read_all(AT_FDCWD, source, SECRET_MAX_BYTES, &content);
    if (r < 0 && !strchr(source, '/')) /* not shown: this may be the secret itself */
        return error_set(error, r, "expected the path of a file that holds the secret, or credential:NAME");
    if (r == -EFBIG)
        return error_set(error, r, "%s is too large for a secret (%d bytes)", source, SECRET_MAX_BYTES);
    if (r < 0)
        return error_set(error, r, "cannot read %s: %s", source[0] == '/' ? source : "the file",
                         strerror(-r));

    start = skip_prefix(content.data, "\xef\xbb\xbf");
    start = start ? start : content.data;
    end = content.data + content.size;
    while (start < end && isspace((unsigned char)*start))
        start++;
    while (start < end && isspace((unsigned char)end[-1]))
        end--;
    if (start == end || !text_is_valid(start, (size_t)(end - start)))
        return error_set(error, -EINVAL, "%s must hold one line of text; 'openssl rand -hex 32' makes one",
                         source);

    memcpy(secret->text, start, (size_t)(end - start));
    secret->text[end - start] = '\0';
    return 0;
}
