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

/* False once the spool has been deleted or moved, alone or with a folder above it. */
bool spool_is_in_place(int spool_fd, const char *state_dir);

/* Returns a descriptor of one destination's folder, which the functions below take. */
int spool_open_folder(int spool_fd, const char *destination);

/* Calls `found` for each envelope, in no order, and clears away what a crash left half written. */
int spool_scan(int folder_fd, int (*found)(void *context, struct spool_name name, size_t size),
               void *context);

int spool_write(int folder_fd, struct spool_name name, const struct buffer *envelope);
int spool_read(int folder_fd, struct spool_name name, struct buffer *out);
int spool_rename(int folder_fd, struct spool_name from, struct spool_name to);
void spool_remove(int folder_fd, struct spool_name name);

/* Moves an envelope to another folder if it can. True if that folder then has it. */
bool spool_move(int from_fd, int to_fd, struct spool_name name);

/* The notice of losses that is still being gathered (drops.h). */
int spool_write_notice(int folder_fd, const struct buffer *envelope);
int spool_read_notice(int folder_fd, struct buffer *out);
void spool_remove_notice(int folder_fd);
