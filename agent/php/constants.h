/* SPDX-License-Identifier: MIT */
#pragma once

/* No symbol holds PHP's version or its kind of build, but every PHP has both as string constants. */

#include "php/elf_file.h"

struct php_constants {
    char version[16];    /* "" if it was not found */
    unsigned module_api; /* 0 if it was not found; it comes with the flags */
    bool is_thread_safe;
    bool is_debug;
};

/* Fails only if the file cannot be read. */
int php_constants_read(Elf *elf, const GElf_Ehdr *header, int fd, struct php_constants *ret);
