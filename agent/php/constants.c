/* SPDX-License-Identifier: MIT */
#include "php/constants.h"

#include <ctype.h>

#include "base/macro.h"
#include "base/text.h"

#define MAX_SCAN_BYTES (128 * MIB)
#define SCAN_CHUNK_BYTES (64 * KIB)
#define SCAN_OVERLAP_BYTES 64 /* more than the longest string that we look for */

/* ZEND_MODULE_BUILD_ID, after its "API": "20220829,NTS", with ",debug" in a debug build. */
static void parse_build_id(const char *text, struct php_constants *found) {
    const size_t n_digits = 8;
    const char *flags;

    if (strspn(text, "0123456789") != n_digits)
        return;
    flags = skip_prefix(text + n_digits, ",NTS");
    if (!flags) {
        flags = skip_prefix(text + n_digits, ",TS");
        if (!flags)
            return;
        found->is_thread_safe = true;
    }
    found->is_debug = skip_prefix(flags, ",debug") != NULL;
    found->module_api = (unsigned)strtoul(text, NULL, 10);
}

/* SAPI_PHP_VERSION_HEADER, after its "PHP/". What a distribution appends is left out. */
static void parse_version(const char *text, struct php_constants *found) {
    size_t size = strspn(text, "0123456789.");

    if (isdigit((unsigned char)text[0]) && size < sizeof(found->version))
        snprintf(found->version, sizeof(found->version), "%.*s", (int)size, text);
}

/* Calls `parse` on what follows each `marker` that starts in the first `size` bytes. */
static void scan_chunk(const char *chunk, size_t size, const char *marker,
                       void (*parse)(const char *, struct php_constants *), struct php_constants *found) {
    size_t marker_size = strlen(marker);
    const char *end = chunk + size + marker_size - 1;

    for (const char *at = chunk; (at = memmem(at, (size_t)(end - at), marker, marker_size));) {
        at += marker_size;
        parse(at, found);
    }
}

/* The part of the file that holds constants. With no sections to tell, that is all but its writable end. */
static GElf_Shdr find_constants(Elf *elf, const GElf_Ehdr *header) {
    GElf_Shdr range = {0};
    GElf_Phdr segment;

    gelf_getshdr(elf_file_named_section(elf, ".rodata"), &range);
    for (int i = 0; header->e_shnum == 0 && i < header->e_phnum && gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && !(segment.p_flags & PF_W))
            range.sh_size = MAX(range.sh_size, segment.p_offset + segment.p_filesz);
    range.sh_size = range.sh_offset > INT64_MAX - 2 * MAX_SCAN_BYTES ? 0 : MIN(range.sh_size, MAX_SCAN_BYTES);
    return range;
}

int php_constants_read(Elf *elf, const GElf_Ehdr *header, int fd, struct php_constants *ret) {
    const size_t read_bytes = SCAN_CHUNK_BYTES + SCAN_OVERLAP_BYTES;
    const GElf_Shdr range = find_constants(elf, header);
    AUTO_FREE char *chunk = malloc(read_bytes + 1);

    *ret = (struct php_constants){0};
    if (!chunk)
        return -ENOMEM;
    for (size_t done = 0; done < range.sh_size && !(ret->module_api && ret->version[0]);
         done += SCAN_CHUNK_BYTES) {
        ssize_t n = TEMP_FAILURE_RETRY(pread(fd, chunk, read_bytes, (off_t)(range.sh_offset + done)));

        if (n <= 0)
            return n < 0 ? -errno : 0;
        memset(chunk + n, 0, read_bytes + 1 - (size_t)n);
        scan_chunk(chunk, SCAN_CHUNK_BYTES, "API", parse_build_id, ret);
        scan_chunk(chunk, SCAN_CHUNK_BYTES, "X-Powered-By: PHP/", parse_version, ret);
    }
    return 0;
}
