/* SPDX-License-Identifier: MIT */
#pragma once

/* Envelopes on disk, a file each, in a folder for each destination (docs/destinations.md). A file appears
 * whole or not at all, and all that the queue must remember of it is in its name. */

#include "base/buffer.h"
#include "base/error.h"
#include "profile/window.h"

#define SPOOL_VERSION 1

struct spool_name {
    uint64_t queued_unix_ns; /* unique in its folder */
    enum window_detail detail;
    uint32_t n_parts_done;
};

/* Creates the spool if need be. Returns a descriptor that holds a lock against other agents. */
int spool_open(const char *state_dir, struct error *error);

/* Returns a descriptor of one destination's folder, which the functions below take. */
int spool_open_folder(int spool_fd, const char *destination);

/* Calls `found` for each envelope, in no order, and clears away what a crash left half written. */
int spool_scan(int folder_fd, int (*found)(void *context, struct spool_name name, size_t size),
               void *context);

int spool_write(int folder_fd, struct spool_name name, const struct buffer *envelope);
int spool_read(int folder_fd, struct spool_name name, struct buffer *out);
int spool_rename(int folder_fd, struct spool_name from, struct spool_name to);
void spool_remove(int folder_fd, struct spool_name name);
