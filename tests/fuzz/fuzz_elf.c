/* SPDX-License-Identifier: MIT */
/* Any user can have us inspect any file, by running it. */

#include <assert.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "php/binary.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO_CLOSE int fd = memfd_create("elf", MFD_CLOEXEC);
    struct php_binary binary;

    if (fd < 0 || fd_write_all(fd, data, size) < 0 || php_binary_inspect(fd, NULL, &binary) < 0)
        abort();
    assert(text_is_valid(binary.version, strlen(binary.version)));
    assert((binary.verdict == PHP_SUPPORTED) == (binary.layout != NULL));
    assert((binary.verdict == PHP_UNSUPPORTED) == (binary.reason[0] && binary.fix));
    return 0;
}
