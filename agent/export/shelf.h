/* SPDX-License-Identifier: MIT */
#pragma once

/* Where one queue keeps its envelopes: in its folder of the spool, or in memory if it has none or cannot
 * write there. It counts the bytes in each place, and leaves the bounds to the queue. */

#include "export/spool.h"
#include "profile/envelope.h"

enum place {
    PLACE_MEMORY,
    PLACE_SPOOL,
    N_PLACES,
};

struct parcel {
    struct spool_name name;
    char *data; /* NULL if it is in the spool */
    size_t size;
};

struct shelf {
    const char *destination;
    int folder_fd; /* negative if there is no spool */
    uint64_t max_bytes[N_PLACES];
    uint64_t used_bytes[N_PLACES];
    uint64_t n_spool_errors;
    uint64_t next_warning_ns;
};

static inline enum place place_of(const struct parcel *parcel) {
    return parcel->data ? PLACE_MEMORY : PLACE_SPOOL;
}

static inline bool shelf_has_spool(const struct shelf *shelf) {
    return shelf->folder_fd >= 0 && shelf->max_bytes[PLACE_SPOOL] > 0;
}

/* Gives a named parcel a copy of `envelope`. */
int shelf_put(struct shelf *shelf, struct parcel *parcel, const struct buffer *envelope);

/* Counts a parcel that was found in the spool. */
void shelf_adopt(struct shelf *shelf, const struct parcel *parcel);
void shelf_discard(struct shelf *shelf, const struct parcel *parcel);

int shelf_load(const struct shelf *shelf, const struct parcel *parcel, struct buffer *out);
int shelf_decode(const struct shelf *shelf, const struct parcel *parcel, struct window **ret,
                 struct upload_id *ret_id);

void shelf_note_progress(struct shelf *shelf, struct parcel *parcel, uint32_t n_parts_done);

/* For a parcel in memory. A failure leaves it there. */
int shelf_move_to_spool(struct shelf *shelf, struct parcel *parcel);
