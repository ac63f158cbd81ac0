/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#pragma once

/* What the kernel programs and the agent both know of files and processes. */

#include "layout.h"

#define VERSION_BYTES 16

/* A file, by what stat() and the kernel's inode agree on. Device numbers differ on overlayfs and btrfs.
 * The time is the one that no user can set, so nobody can pass their file off as another. */
struct file_key {
    __u64 inode;
    __u64 size_bytes;
    __s64 ctime_sec;
};

/* An executable and how much code it has mapped: loading PHP as a library makes it another image. */
struct image_key {
    struct file_key file;
    __u64 code_mib;
};

#define ANSWER_NOT_PHP (~0ULL)

struct answer {
    __u64 ask_again_ns; /* or ANSWER_NOT_PHP */
    __u64 n_questions;
};

/* Addresses are link-time ones in the table of executables, and real ones in a process. */
struct interpreter {
    struct php_symbols symbols;
    __u64 code_address; /* in a process, mm->start_code: it changes before we hear of an exec */
    struct php_layout layout;
    char version[VERSION_BYTES];
    __u8 is_supported;
    __u8 is_library;
    __u8 reserved[6];
};

static inline void php_symbols_relocate(struct php_symbols *symbols, __u64 bias) {
    symbols->executor_globals += bias;
    symbols->sapi_globals += bias;
    symbols->sapi_module += bias;
    if (symbols->flf_functions)
        symbols->flf_functions += bias;
}

enum server {
    SERVER_UNKNOWN, /* not read yet */
    SERVER_CLI,
    SERVER_FPM,
    SERVER_CGI,
    SERVER_APACHE,
    SERVER_BUILTIN,
    SERVER_OTHER,
};

/* In the order in which a request passes through them. */
enum phase {
    PHASE_IDLE,
    PHASE_STARTING,
    PHASE_RUNNING,
    PHASE_ENDING,
};

/* Opcache's shared memory. Nothing in it changes until opcache restarts, and it counts its restarts. */
struct opcache {
    __u64 start;
    __u64 size_bytes; /* 0 if there is none, or it has not been found */
    __u64 restarts_address;
    __u64 id; /* the same in every process that shares it */
};

/* PHP arms its time limit with a system call, and if it has one at the end, clears it with another. */
enum time_limit {
    LIMIT_NONE,
    LIMIT_ARMED,    /* it may be the one for reading input, which PHP abandons if the script has none */
    LIMIT_IN_FORCE, /* so the timer will tell of this request's end, or of the next one's start */
};

struct request_state {
    __u64 seen_ns; /* 0 outside a request */
    __u64 php_time;
    __u64 fingerprint;
    __u64 peak_memory_bytes;
    __u64 held_opcache; /* 1 + its count of restarts, once that cannot change before the end; else 0 */
    __u32 status;
    __u8 phase;
    __u8 time_limit;
    __u8 is_debug;
    __u8 has_outcome; /* the status and peak are final */
};

/* 2^doublings ticks in a row, of which one is walked. */
struct tick_run {
    __u16 n_left;
    __u16 chosen;
    __u16 doublings;
};

/* Kept with the main thread of each PHP process. What every event reads comes first. */
struct process_state {
    __u64 waiting_since_ns; /* 0 unless it is off the CPU, inside a request */
    __u64 woken_ns;
    __u64 cpu_at_wait_ns;     /* its CPU time as the wait began; 0 if the agent found it waiting */
    __u64 wait_debt_until_ns; /* see debt.bpf.h */
    __u32 pid;
    __u8 server;
    __u8 is_announced;
    __u8 is_verified;
    __u8 n_mismatches;
    struct request_state request;
    struct interpreter php;
    struct opcache opcache;
    __u64 heap; /* zend_mm_heap; 0 until it is found */
    __u64 run_ns;
    __u64 tick_debt_until_ns;
    struct tick_run ticks;
    struct tick_run fast_ticks;
    __u32 n_opcache_searches;
    __u8 is_title_sent;
    __u8 is_request_copy; /* forked in the middle of a request, most likely in order to exec */
    __u8 reserved[6];
};

_Static_assert(sizeof(struct image_key) == 32, "no hidden padding");
_Static_assert(sizeof(struct interpreter) == 128, "no hidden padding");
_Static_assert(sizeof(struct process_state) == 296, "no hidden padding");
