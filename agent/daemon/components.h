/* SPDX-License-Identifier: MIT */
#pragma once

/* Which part of an application a function belongs to (docs/metrics.md). The page has the same rules, and
 * tests/unit/names.json holds both to them. */

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define MAX_COMPONENT_RULES 128
#define MAX_COMPONENT_STARS 8
#define COMPONENT_BYTES 96

/* The strings are borrowed. A zeroed set has no rules, and names components after top-level namespaces. */
struct component_rules {
    struct component_rule {
        const char *name;
        const char *pattern;
    } items[MAX_COMPONENT_RULES];
    size_t size;
};

/* Takes a line of [components], where `target` is a `struct component_rules`. */
int component_rules_add(const char *name, const char *pattern, void *target, struct error *error);

/* False if the function belongs to none. */
bool component_of(const struct component_rules *rules, const char *function, const char *file,
                  char ret[COMPONENT_BYTES]);
