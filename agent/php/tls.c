/* SPDX-License-Identifier: MIT */
#include "php/tls.h"

#include "base/macro.h"
#include "php/elf_file.h"

#define MAX_RELOCATIONS_BYTES (16 * MIB)
#define MAX_SEGMENT_BYTES (16 * MIB)
#define AARCH64_CONTROL_BLOCK_BYTES 16

/* A program's own block lies next to the thread pointer: below it on x86-64, and above it on arm64. */
static int32_t program_offset(const GElf_Ehdr *header, const GElf_Phdr *segment) {
    uint64_t alignment = MAX(segment->p_align, 1);

    if (header->e_machine == EM_AARCH64)
        return (int32_t)roundup(AARCH64_CONTROL_BLOCK_BYTES, alignment);
    return -(int32_t)roundup(segment->p_memsz, alignment);
}

/* What the dynamic linker is asked about one of the file's own variables, which is `r_addend` into the block.
 */
static struct tls_block block_of(const GElf_Ehdr *header, const GElf_Rela *relocation) {
    struct tls_block block = {.slot = relocation->r_offset,
                              .offset = (int32_t)(0 - (uint64_t)relocation->r_addend)};
    uint64_t type = GELF_R_TYPE(relocation->r_info);

    if (GELF_R_SYM(relocation->r_info) != 0)
        return block;
    if (type == (header->e_machine == EM_AARCH64 ? R_AARCH64_TLS_TPREL : R_X86_64_TPOFF64))
        block.kind = TLS_STATIC;
    else if (header->e_machine == EM_X86_64 && type == R_X86_64_DTPMOD64)
        block.kind = TLS_DYNAMIC;
    return block;
}

/* With glibc, PHP has its library reach them directly. With musl it cannot. */
static struct tls_block library_block(Elf *elf, const GElf_Ehdr *header) {
    struct tls_block best = {0};
    GElf_Shdr table;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Rela relocation;
        Elf_Data *data;

        if (!gelf_getshdr(section, &table) || table.sh_type != SHT_RELA ||
            table.sh_size > MAX_RELOCATIONS_BYTES)
            continue;
        data = elf_getdata(section, NULL);
        for (int i = 0; gelf_getrela(data, i, &relocation); i++) {
            struct tls_block block = block_of(header, &relocation);

            if (block.kind == TLS_STATIC)
                return block;
            if (block.kind == TLS_DYNAMIC)
                best = (struct tls_block){.slot = block.slot, .kind = TLS_DYNAMIC};
        }
        break; /* the second table has only functions */
    }
    return best;
}

/* Nothing else tells a static one from a library. */
static bool is_position_independent_program(Elf *elf) {
    Elf_Data *table = elf_file_table(elf_file_section(elf, SHT_DYNAMIC));
    GElf_Dyn entry;

    for (int i = 0; gelf_getdyn(table, i, &entry); i++)
        if (entry.d_tag == DT_FLAGS_1)
            return entry.d_un.d_val & DF_1_PIE;
    return false;
}

bool tls_locate(Elf *elf, const GElf_Ehdr *header, struct tls_block *ret) {
    GElf_Phdr segment, variables = {0};
    bool is_program = header->e_type == ET_EXEC || is_position_independent_program(elf);

    for (int i = 0; i < header->e_phnum && gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type == PT_TLS)
            variables = segment;
        is_program = is_program || segment.p_type == PT_INTERP;
    }
    if (variables.p_memsz == 0 || variables.p_memsz > MAX_TLS_BYTES || variables.p_align > MAX_SEGMENT_BYTES)
        return false;

    *ret = is_program ? (struct tls_block){.offset = program_offset(header, &variables), .kind = TLS_STATIC}
                      : library_block(elf, header);
    ret->size_bytes = (uint16_t)variables.p_memsz;
    return ret->kind != TLS_NONE;
}
