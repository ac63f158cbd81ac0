/* SPDX-License-Identifier: MIT */
#pragma once

/* Finds the interpreter in a running process: its executable, or a library that it has loaded. Verdicts on
 * files are cached, within a bound. */

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "base/cleanup.h"
#include "php/binary.h"

struct php_process {
    struct php_binary binary;
    uint64_t other_code_bytes; /* with PHP_NOT_PHP: how much of its code was seen to be something else */

    /* With any other verdict, or if it is packed: */
    char path[PATH_MAX]; /* as the process sees it, for messages */
    struct stat file;
    bool is_executable; /* false for libphp, and for PHP started through ld.so */
    uint64_t load_bias; /* add to binary.symbols */
};

struct php_finder;

/* `given` is borrowed. After a change to it, call php_finder_forget(). */
int php_finder_new(const struct given_layouts *given, struct php_finder **ret);
void php_finder_forget(struct php_finder *finder);
void php_finder_free(struct php_finder *finder);
DEFINE_CLEANUP(struct php_finder *, php_finder_free)

/* Reads /proc and files, never the process's memory. -ESRCH if the process is gone, -EAGAIN if it is in
 * the middle of an exec, of unpacking itself or of loading PHP. */
int php_finder_examine(struct php_finder *finder, pid_t pid, struct php_process *ret);
