/* SPDX-License-Identifier: MIT */
#pragma once

/* The minor versions of PHP that we understand. */

#include <stddef.h>

#include "layout.h"

struct php_release {
    const char *name;    /* "8.2" */
    unsigned module_api; /* ZEND_MODULE_API_NO: PHP keeps its layout for as long as it keeps this */
    struct php_layout layout;
};

/* Oldest first. */
extern const struct php_release php_releases[];
extern const size_t n_php_releases;
