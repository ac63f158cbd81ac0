/* SPDX-License-Identifier: MIT */
#include "php/elf_file.h"

#include "base/macro.h"
#include "base/text.h"

/* PHP is far below each, even with its libraries and a Go server linked in. */
#define MAX_HEADERS 1024
#define MAX_TABLE_BYTES (32 * MIB)

/* elf_begin() allocates for every section that a file claims, and with extended numbering a sparse file can
 * claim billions. No linked program needs that, so it is turned away before libelf sees it. */
static int is_plausible(int fd) {
    union {
        Elf32_Ehdr narrow;
        Elf64_Ehdr wide;
    } header = {0};
    ssize_t n = TEMP_FAILURE_RETRY(pread(fd, &header, sizeof(header), 0));

    if (n < 0)
        return -errno;
    if (memcmp(header.wide.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    if (header.wide.e_ident[EI_CLASS] == ELFCLASS32)
        return header.narrow.e_shnum != 0 || header.narrow.e_shoff == 0;
    return header.wide.e_shnum != 0 || header.wide.e_shoff == 0;
}

int elf_file_open(int fd, Elf **ret, GElf_Ehdr *ret_header) {
    CLEANUP(elf_endp) Elf *elf = NULL;
    int r = is_plausible(fd);

    if (r <= 0)
        return r;

    /* Not ELF_C_READ_MMAP: the file's owner could truncate it, and we would die of SIGBUS. */
    elf_version(EV_CURRENT);
    elf = elf_begin(fd, ELF_C_READ, NULL);
    if (!gelf_getehdr(elf, ret_header) || ret_header->e_shnum > MAX_HEADERS ||
        ret_header->e_phnum > MAX_HEADERS)
        return 0;
    *ret = TAKE_PTR(elf);
    return 1;
}

Elf_Scn *elf_file_section(Elf *elf, GElf_Word type) {
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type == type)
            return section;
    return NULL;
}

Elf_Data *elf_file_table(Elf_Scn *section) {
    GElf_Shdr header;
    Elf_Data *data;

    if (!gelf_getshdr(section, &header) || header.sh_size > MAX_TABLE_BYTES)
        return NULL;
    data = elf_getdata(section, NULL);
    return data && data->d_buf && data->d_size > 0 ? data : NULL;
}

/* Instead of elf_strptr(), which would inflate a compressed table to any size that the file asks for. */
static Elf_Data *read_strings(Elf *elf, size_t index) {
    Elf_Data *strings = elf_file_table(elf_getscn(elf, index));

    return strings && ((const char *)strings->d_buf)[strings->d_size - 1] == '\0' ? strings : NULL;
}

Elf_Data *elf_file_names(Elf *elf, Elf_Scn *symbols) {
    GElf_Shdr header;

    return gelf_getshdr(symbols, &header) ? read_strings(elf, header.sh_link) : NULL;
}

const char *elf_file_string(const Elf_Data *strings, size_t offset) {
    return offset < strings->d_size ? (const char *)strings->d_buf + offset : "";
}

Elf_Scn *elf_file_named_section(Elf *elf, const char *name) {
    GElf_Ehdr file;
    const Elf_Data *names = gelf_getehdr(elf, &file) ? read_strings(elf, file.e_shstrndx) : NULL;
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; names && (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && streq(elf_file_string(names, header.sh_name), name))
            return section;
    return NULL;
}

bool elf_file_mentions(const Elf_Data *data, const char *text) {
    return data && memmem(data->d_buf, data->d_size, text, strlen(text));
}

bool elf_file_has_name(const Elf_Data *strings, const char *text) {
    return strings && memmem(strings->d_buf, strings->d_size, text, strlen(text) + 1);
}
