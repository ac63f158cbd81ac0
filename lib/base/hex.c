/* SPDX-License-Identifier: MIT */
#include "base/hex.h"

#include <ctype.h>
#include <errno.h>
#include <stdint.h>
#include <string.h>

static const char digits[] = "0123456789abcdef";

char *hex_encode(char *out, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = ((const uint8_t *)bytes)[i];

        out[2 * i] = digits[byte >> 4];
        out[2 * i + 1] = digits[byte & 0xf];
    }
    out[2 * size] = '\0';
    return out;
}

int hex_decode(const char *string, void *out, size_t size) {
    if (strlen(string) != 2 * size)
        return -EINVAL;

    for (size_t i = 0; i < size; i++) {
        const char *high = strchr(digits, tolower((unsigned char)string[2 * i]));
        const char *low = strchr(digits, tolower((unsigned char)string[2 * i + 1]));

        if (!high || !low)
            return -EINVAL;
        ((uint8_t *)out)[i] = (uint8_t)((high - digits) << 4 | (low - digits));
    }
    return 0;
}
