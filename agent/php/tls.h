/* SPDX-License-Identifier: MIT */
#pragma once

/* Where an ELF file's thread-local variables will be in each thread. */

#include <gelf.h>
#include <stdbool.h>

#include "process.h"

/* False if it has none, or reaches them in a way that we do not follow. */
bool tls_locate(Elf *elf, const GElf_Ehdr *header, struct tls_block *ret);
