/* SPDX-License-Identifier: MIT */
#pragma once

/* The minor versions of PHP that we understand: those built in, and those that the user has described. */

#include <stdbool.h>
#include <stddef.h>

#include "layout.h"

#define MAX_GIVEN_LAYOUTS 16

struct php_release {
    char name[8];        /* "8.2" */
    unsigned module_api; /* ZEND_MODULE_API_NO: PHP keeps its layout for as long as it keeps this */
    struct php_layout layout;
};

/* Oldest first. Each holds for thread-safe builds too. */
extern const struct php_release php_releases[];
extern const size_t n_php_releases;

/* What layout_file.h has read. A zeroed one is empty, and memcmp() compares two. */
struct given_layouts {
    struct given_layout {
        struct php_release release;
        unsigned is_thread_safe; /* nothing says that a future version's two kinds will agree */
    } items[MAX_GIVEN_LAYOUTS];
    size_t n_items;
};

/* `version` is "8.2.37". What is given, which may be NULL, comes before what is built in. */
const struct php_release *php_release_find(const struct given_layouts *given, const char *version,
                                           unsigned module_api, bool is_thread_safe);
