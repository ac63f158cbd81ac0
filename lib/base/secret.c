/* SPDX-License-Identifier: MIT */
#include "base/secret.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <strings.h>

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

    *secret = (struct secret){0};
    memcpy(secret->text, start, (size_t)(end - start));
    return 0;
}

bool secret_equals(const struct secret *secret, const char *given) {
    struct secret padded = {0};

    /* One that is too long leaves no NUL, so it differs. */
    memcpy(padded.text, given, strnlen(given, sizeof(padded.text)));
    return secret->text[0] && CRYPTO_memcmp(padded.text, secret->text, sizeof(padded.text)) == 0;
}

bool secret_slice_equals(struct slice secret, struct slice given) {
    return secret.size > 0 && given.size == secret.size &&
           CRYPTO_memcmp(given.data, secret.data, secret.size) == 0;
}

/* NULL if the header is of another scheme. */
static const char *credentials_of(const char *header, const char *scheme) {
    size_t size = strlen(scheme);

    if (!header || strncasecmp(header, scheme, size) != 0 || header[size] != ' ')
        return NULL;
    return header + size + strspn(header + size, " ");
}

bool secret_authorises(const struct secret *secret, const char *header) {
    const char *token = credentials_of(header, "Bearer"), *basic = credentials_of(header, "Basic"), *colon;
    unsigned char decoded[2 * SECRET_MAX_BYTES] = {0};

    if (token)
        return secret_equals(secret, token);
    if (!basic || strlen(basic) >= sizeof(decoded) ||
        EVP_DecodeBlock(decoded, (const unsigned char *)basic, (int)strlen(basic)) < 0)
        return false;
    colon = strchr((const char *)decoded, ':');
    return colon && secret_equals(secret, colon + 1);
}
