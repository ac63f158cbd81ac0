/* SPDX-License-Identifier: MIT */
#include "base/array.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/macro.h"

int array_grow(void *array_pointer, size_t *capacity, size_t needed, size_t item_bytes) {
    size_t n_items = MAX(needed, MAX(*capacity * 2, 8));
    void *array;

    memcpy(&array, array_pointer, sizeof(array));
    array = reallocarray(array, n_items, item_bytes);
    if (!array)
        return -ENOMEM;

    memcpy(array_pointer, &array, sizeof(array));
    *capacity = n_items;
    return 0;
}
