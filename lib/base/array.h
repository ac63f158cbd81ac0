/* SPDX-License-Identifier: MIT */
#pragma once

#include <stddef.h>

int array_grow(void *array_pointer, size_t *capacity, size_t needed, size_t item_bytes);

/* Makes room for `needed` items in a malloc'ed array, doubling. New items are not initialised.
 * Evaluates to 0 or -ENOMEM; on failure the array is as it was. */
#define ARRAY_RESERVE(array, capacity, needed) \
    ((needed) <= (capacity) ? 0 : array_grow(&(array), &(capacity), (needed), sizeof(__typeof__(*(array)))))
