/* SPDX-License-Identifier: MIT */
#include "base/text.h"

#include <stdint.h>

#include "base/macro.h"

#define MARK "\xef\xbf\xbd" /* U+FFFD */
#define MARK_BYTES 3

/* The size of the character at `s`, or 0 if text cannot hold it. */
static size_t character_size(const unsigned char *s, size_t left) {
    static const uint32_t lowest[] = {0, 0, 0xa0 /* past the C1 controls */, 0x800, 0x10000};
    size_t size;
    uint32_t code;

    if (s[0] < 0x80)
        return s[0] >= 0x20 && s[0] != 0x7f;
    if (s[0] < 0xc0 || s[0] >= 0xf8)
        return 0;

    size = s[0] >= 0xf0 ? 4 : s[0] >= 0xe0 ? 3 : 2;
    if (size > left)
        return 0;

    code = s[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((s[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (s[i] & 0x3fU);
    }
    return code >= lowest[size] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? size : 0;
}

/* The size of the printable ASCII at the start, which is nearly all that we ever see. */
static size_t plain_size(const char *bytes, size_t size) {
    const uint64_t ones = UINT64_MAX / 255;
    size_t n = 0;

    /* A byte below 0x20 or above 0x7e leaves a top bit set. */
    for (uint64_t word; size - n >= sizeof(word); n += sizeof(word)) {
        memcpy(&word, bytes + n, sizeof(word));
        if (((word - 0x20 * ones) | (word + ones) | word) & 0x80 * ones)
            break;
    }
    while (n < size && bytes[n] >= 0x20 && bytes[n] < 0x7f)
        n++;
    return n;
}

bool text_is_valid(const char *bytes, size_t size) {
    for (size_t i = plain_size(bytes, size), n; i < size; i += n) {
        n = character_size((const unsigned char *)bytes + i, size - i);
        if (n == 0)
            return false;
    }
    return true;
}

size_t text_escape(char *out, size_t out_bytes, const char *bytes, size_t size) {
    static const char hex[] = "0123456789ABCDEF";
    const unsigned char *in = (const unsigned char *)bytes;
    size_t length = plain_size(bytes, MIN(size, out_bytes - 1));

    if (length > 0)
        memcpy(out, bytes, length);
    for (size_t i = length; i < size;) {
        size_t n = character_size(in + i, size - i);
        bool escape = n == 0 || (n == MARK_BYTES && memcmp(in + i, MARK, MARK_BYTES) == 0);

        if (length + (escape ? MARK_BYTES + 2 : n) >= out_bytes)
            break;
        if (escape) {
            memcpy(out + length, MARK, MARK_BYTES + 1);
            length += MARK_BYTES;
            out[length++] = hex[in[i] >> 4];
            out[length++] = hex[in[i++] & 15];
        } else {
            while (n-- > 0)
                out[length++] = bytes[i++];
        }
    }
    out[length] = '\0';
    return length;
}

const char *text_ensure(char *scratch, size_t scratch_bytes, const char *string) {
    size_t size = strlen(string);

    if (text_is_valid(string, size))
        return string;
    text_escape(scratch, scratch_bytes, string, size);
    return scratch;
}
