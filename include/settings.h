/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#pragma once

/* What the agent tells the kernel programs. It may change while they run. */

#include "events.h"

#define PATTERN_BYTES 64

/* A name to look for, whatever its letter case. */
struct pattern {
    __u64 words[PATTERN_BYTES / 8]; /* padded with NULs */
    __u32 size;                     /* 0 matches nothing */
    __u32 fastcgi_hash;
};

struct field_names {
    struct pattern variable; /* as CGI has it: HTTP_X_REQUEST_ID */
    struct pattern header;   /* as HTTP has it: X-Request-Id */
    __u64 max_bytes;
};

struct kernel_settings {
    __u64 seed;        /* secret, so that one process cannot make its functions collide with another's */
    __u64 names_epoch; /* a new value has every name sent again */
    __u64 wake_bytes;  /* wake the agent once this much is in the ring */
    __u32 pid_namespace;
    __u8 is_on;
    __u8 has_scope;
    __u8 has_muted;
    __u8 walk_waits;

    struct field_names fields[N_FIELDS];
};

_Static_assert(sizeof(struct kernel_settings) == 32 + N_FIELDS * 152, "no hidden padding");
