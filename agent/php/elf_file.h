/* SPDX-License-Identifier: MIT */
#pragma once

/* libelf on an untrusted file, with bounds on the work that it can cause. */

#include <gelf.h>
#include <stdbool.h>

#include "base/cleanup.h"

DEFINE_CLEANUP(Elf *, elf_end)

/* 1 with the results filled in, or 0 if the file is no plausible ELF. */
int elf_file_open(int fd, Elf **ret, GElf_Ehdr *ret_header);

/* These return NULL for what is missing, damaged or too large, and take NULL too. */
Elf_Scn *elf_file_section(Elf *elf, GElf_Word type);
Elf_Scn *elf_file_named_section(Elf *elf, const char *name);
Elf_Data *elf_file_table(Elf_Scn *section);

/* The string table of a table of symbols. */
Elf_Data *elf_file_names(Elf *elf, Elf_Scn *symbols);

/* "" if it is not in the table. */
const char *elf_file_string(const Elf_Data *strings, size_t offset);

bool elf_file_mentions(const Elf_Data *data, const char *text);

/* The same, where `text` must end a string. */
bool elf_file_has_name(const Elf_Data *strings, const char *text);
