/* SPDX-License-Identifier: MIT */
#pragma once

/* Recognises PHP in an ELF file by its symbols, without running it. The file is untrusted. */

#include <stdbool.h>
#include <stdint.h>

#include "process.h"

struct given_layouts;

enum php_verdict {
    PHP_NOT_PHP,
    PHP_SUPPORTED,
    PHP_UNSUPPORTED,
};

struct php_binary {
    enum php_verdict verdict;
    char version[16]; /* "8.2.37", or "" if it cannot be told */
    char reason[160]; /* if unsupported: "debug build: unsupported" */
    const char *fix;  /* if unsupported: what to run instead */
    bool is_thread_safe;
    bool is_packed; /* by UPX, so that the file does not tell whether it is PHP */

    /* If supported: */
    const struct php_layout *layout;
    struct php_symbols symbols; /* link-time addresses */
    struct tls_block tls;       /* of a thread-safe build */
    bool has_posix_timers;      /* --enable-zend-max-execution-timers */
    uint64_t code_address; /* the lowest p_vaddr of an executable segment: mm->start_code less the bias */

    /* A byte of writable data, and its place in the file: a mapping of it gives the bias. */
    uint64_t data_address;
    uint64_t data_offset;
};

#define PHP_FIX_STOCK_BUILD "run a stock release of PHP, such as your distribution's"
#define PHP_FIX_PACKED "unpack it with 'upx -d', or build it unpacked (for FrankenPHP, with NO_COMPRESS=1)"

/* A file that is not ELF, or is damaged, is PHP_NOT_PHP. Fails only if the file cannot be read. `given`
 * may be NULL; the result may point into it. */
int php_binary_inspect(int fd, const struct given_layouts *given, struct php_binary *ret);

/* For a packed file that is known to be PHP by other means. */
void php_binary_refuse_packed(struct php_binary *binary);
