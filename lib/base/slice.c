/* SPDX-License-Identifier: MIT */
#include "base/slice.h"

#define SEPARATORS ", \t"

bool list_next(const char **list, struct slice *ret) {
    const char *start = *list ? *list + strspn(*list, SEPARATORS) : "";

    if (!*start)
        return false;
    *ret = (struct slice){start, strcspn(start, SEPARATORS)};
    *list = start + ret->size;
    return true;
}

bool list_has(const char *list, struct slice item) {
    for (struct slice listed; list_next(&list, &listed);)
        if (slice_equal(listed, item))
            return true;
    return false;
}
