/* SPDX-License-Identifier: MIT */
#pragma once

/* Can this process profile on this machine? Each refusal names the cause and the fix. */

#include <stdbool.h>

#include "base/error.h"

/* Before anything is loaded: architecture, kernel, BTF, capabilities, lockdown, /proc. */
int preflight_check(bool allow_unsafe_kernel, struct error *error);

/* After the kernel refused `step` ("load the BPF programs") all the same. Returns `negative_errno`. */
int preflight_explain(const char *step, int negative_errno, struct error *error);
