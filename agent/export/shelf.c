/* SPDX-License-Identifier: MIT */
#include "export/shelf.h"

#include <string.h>

#include "base/log.h"

#define DISK_BLOCK_BYTES (4 * KIB)

static size_t footprint_bytes(const struct parcel *parcel) {
    return parcel->data ? parcel->size : roundup(parcel->size, DISK_BLOCK_BYTES);
}

void shelf_adopt(struct shelf *shelf, const struct parcel *parcel) {
    shelf->used_bytes[place_of(parcel)] += footprint_bytes(parcel);
}

int shelf_put(struct shelf *shelf, struct parcel *parcel, const struct buffer *envelope) {
    int r = shelf_has_spool(shelf) ? spool_write(shelf->folder_fd, parcel->name, envelope) : -ENOENT;

    if (r < 0 && shelf_has_spool(shelf)) {
        shelf->n_spool_errors++;
        if (log_is_due(&shelf->next_warning_ns))
            log_warning("%s: cannot write to the spool: %s; queueing in memory", shelf->destination,
                        strerror(-r));
    }
    parcel->data = NULL;
    parcel->size = envelope->size;
    if (r < 0) {
        parcel->data = malloc(envelope->size);
        if (!parcel->data)
            return -ENOMEM;
        memcpy(parcel->data, envelope->data, envelope->size);
    }
    shelf_adopt(shelf, parcel);
    return 0;
}

void shelf_discard(struct shelf *shelf, const struct parcel *parcel) {
    shelf->used_bytes[place_of(parcel)] -= footprint_bytes(parcel);
    if (!parcel->data)
        spool_remove(shelf->folder_fd, parcel->name);
    free(parcel->data);
}

int shelf_load(const struct shelf *shelf, const struct parcel *parcel, struct buffer *out) {
    return parcel->data ? buffer_add(out, parcel->data, parcel->size)
                        : spool_read(shelf->folder_fd, parcel->name, out);
}

int shelf_decode(const struct shelf *shelf, const struct parcel *parcel, struct window **ret,
                 struct upload_id *ret_id) {
    CLEANUP(buffer_done) struct buffer envelope = {0};
    int r = shelf_load(shelf, parcel, &envelope);

    return r < 0 ? r : envelope_decode(envelope.data, envelope.size, &READ_LIMITS_UPLOAD, ret, ret_id, NULL);
}

void shelf_note_progress(struct shelf *shelf, struct parcel *parcel, uint32_t n_parts_done) {
    struct spool_name name = parcel->name;

    name.n_parts_done = n_parts_done;
    if (parcel->data || spool_rename(shelf->folder_fd, parcel->name, name) >= 0)
        parcel->name = name;
    else
        shelf->n_spool_errors++;
}

int shelf_move_to_spool(struct shelf *shelf, struct parcel *parcel) {
    int r = spool_write(shelf->folder_fd, parcel->name, &(struct buffer){parcel->data, parcel->size});

    if (r < 0)
        return r;
    shelf_discard(shelf, parcel);
    parcel->data = NULL;
    shelf_adopt(shelf, parcel);
    return 0;
}
