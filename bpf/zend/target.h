/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#pragma once

/* The code in this folder reads PHP's memory. It is compiled both into the kernel programs and into the
 * agent, and trusts nothing that it reads. Whoever includes it first provides:
 *
 *   settings                               a struct kernel_settings
 *   target_read(to, size, address)         0, or negative with `to` zeroed
 *   target_read_string(to, size, address)  the length with its NUL, or negative
 *   repeat(n, step, context)               calls step(i, &context) until that returns non-zero
 *   FORGET(variable)                       keeps the compiler from dropping a bound that the verifier needs
 *   SUBPROGRAM                             marks a function that the verifier checks once, by itself
 *
 * The verifier insists that a subprogram's pointers may be NULL, and that calls nest at most eight deep.
 */

#include <stdbool.h>
#include <stddef.h>

#include "settings.h"

#define INLINE static inline __attribute__((always_inline, unused))

#define PAGE_BYTES 4096 /* the smallest: what lies within so many is all there, or none of it is */

enum step {
    STEP_AGAIN,
    STEP_DONE,
};

INLINE __u64 at_most(__u64 value, __u64 limit) {
    FORGET(value);
    if (value > limit)
        value = limit;
    FORGET(value);
    return value;
}

/* These give 0 for what cannot be read. */
INLINE __u64 read_u64(__u64 address) {
    __u64 value = 0;

    target_read(&value, sizeof(value), address);
    return value;
}

INLINE __u32 read_u32(__u64 address) {
    __u32 value = 0;

    target_read(&value, sizeof(value), address);
    return value;
}

INLINE __u8 read_u8(__u64 address) {
    __u8 value = 0;

    target_read(&value, sizeof(value), address);
    return value;
}

/* Fields of a struct that was read whole. They need not be aligned, but if the BPF compiler knew that, it
 * would load them byte by byte. */
#ifdef __bpf__
#define ANYWHERE __attribute__((may_alias))
#else
#define ANYWHERE __attribute__((may_alias, aligned(1)))
#endif
typedef __u64 ANYWHERE any_u64;
typedef __u32 ANYWHERE any_u32;

#define U64_AT(bytes, offset) (*(any_u64 *)((char *)(bytes) + (offset)))
#define U32_AT(bytes, offset) (*(any_u32 *)((char *)(bytes) + (offset)))
#define U8_AT(bytes, offset) (*((__u8 *)(bytes) + (offset)))

/* A little-endian word without what follows its first `n` bytes. */
INLINE __u64 first_bytes(__u64 word, __u64 n) {
    return n >= 8 ? word : word & ((1ULL << n * 8) - 1);
}

/* Up to eight characters as they lie in memory. */
#define WORD_OF(a, b, c, d, e, f, g, h)                                                      \
    ((__u64)(a) | (__u64)(b) << 8 | (__u64)(c) << 16 | (__u64)(d) << 24 | (__u64)(e) << 32 | \
     (__u64)(f) << 40 | (__u64)(g) << 48 | (__u64)(h) << 56)

INLINE __u64 mix(__u64 hash, __u64 word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    hash = (hash ^ (hash >> 32)) * 0xd6e8feb86659fd93ULL;
    return hash ^ (hash >> 32);
}
