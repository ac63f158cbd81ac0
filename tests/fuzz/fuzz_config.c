/* SPDX-License-Identifier: MIT */
/* The agent's file, with the parser of every key. */

#include <assert.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/text.h"
#include "daemon/settings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A key that ends in "_file" reads whatever path the fuzzer thinks of. */
static bool may_name_a_file(const uint8_t *data, size_t size) {
    for (size_t i = 0; i + strlen("_file") <= size; i++)
        if ((data[i] == '_' || data[i] == '-') && strncasecmp((const char *)data + i + 1, "file", 4) == 0)
            return true;
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    CLEANUP(settings_freep) struct settings *settings = NULL;
    AUTO_CLOSE int fd = memfd_create("settings", MFD_CLOEXEC);
    struct error error = {0};
    char path[32], component[COMPONENT_BYTES];

    if (may_name_a_file(data, size) || settings_new(&settings) < 0)
        return 0;
    if (fd < 0 || fd_write_all(fd, data, size) < 0)
        abort();
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);

    if (settings_apply_file(settings, path, &error) < 0) {
        const char *cause = skip_prefix(error.message, path);

        assert(cause && (skip_prefix(cause, ":") || skip_prefix(cause, " is ")));
        return 0;
    }
    if (settings_complete(settings, &error) < 0)
        assert(error.message[0]);
    if (component_of(&settings->components, "App\\Caf\u00e9::run", "/srv/extensions/Cite/a.php", component))
        assert(text_is_valid(component, strlen(component)));
    return 0;
}
