/* SPDX-License-Identifier: MIT */
#include "export/queue.h"

#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "export/shelf.h"

/* A window that breaks the server this often, while others get through in between, is the cause. */
#define MAX_STRIKES 3

/* Sampling waits for the queue, so when a whole spool expires at once, the rest go unread. */
#define MAX_READ_ON_EXPIRY 64

struct entry {
    struct parcel parcel;
    uint64_t previous_unix_ns; /* when the one before it was queued; 0 if unknown */
    bool is_notice;
    bool is_taken;
    bool is_held;
    bool has_lost_a_part;
    uint8_t n_strikes;
    uint32_t n_faults;
    uint64_t n_delivered_at_fault;
};

struct queue {
    char name[DESTINATION_NAME_BYTES];
    struct shelf shelf;
    uint64_t max_age_ns;

    struct entry *entries; /* oldest first */
    size_t n_entries;
    size_t capacity;
    uint64_t last_queued_unix_ns;

    /* A server that refuses everything would get notice after notice, so each waits for a delivery. */
    struct notice notice;
    bool notice_must_wait;

    struct queue_stats stats;
    struct drop_log drop_log;
    uint64_t next_full_warning_ns;
};

static bool is_passing(int r) {
    return r == -ENOMEM || r == -EMFILE || r == -ENFILE;
}

static void remove_entry(struct queue *queue, struct entry *entry) {
    shelf_discard(&queue->shelf, &entry->parcel);
    queue->n_entries--;
    memmove(entry, entry + 1, (size_t)(queue->entries + queue->n_entries - entry) * sizeof(*entry));
}

/* `window` is the entry's content, or NULL. */
static void count_drop(struct queue *queue, const struct entry *entry, const struct window *window,
                       enum drop_reason reason) {
    queue->stats.n_dropped[reason] += !entry->is_notice;
    queue->drop_log.n_untold[reason] += !entry->is_notice;
    if (window)
        notice_add_window(&queue->notice, window);
    else if (!entry->is_notice)
        notice_add_unread(&queue->notice, entry->previous_unix_ns, entry->parcel.name.queued_unix_ns);
    queue->notice_must_wait |= entry->is_notice || reason == DROP_REFUSED;
}

static void drop_unread(struct queue *queue, struct entry *entry, enum drop_reason reason) {
    count_drop(queue, entry, NULL, reason);
    remove_entry(queue, entry);
}

/* Returns the true reason: a collector's windows are not decoded on their way, so damage first shows here. */
static enum drop_reason drop(struct queue *queue, struct entry *entry, enum drop_reason reason) {
    CLEANUP(window_freep) struct window *window = NULL;
    int r = shelf_decode(&queue->shelf, &entry->parcel, &window, NULL);

    if (r < 0 && !is_passing(r))
        reason = DROP_DAMAGED;
    count_drop(queue, entry, window, reason);
    remove_entry(queue, entry);
    return reason;
}

/* Ends whatever may have dropped a window. */
static void own_up(struct queue *queue) {
    drop_log_tell(&queue->drop_log, queue->name, false);
    if (shelf_has_spool(&queue->shelf))
        notice_save(&queue->notice, queue->shelf.folder_fd);
}

/* The parts that remain of a half-sent window would no longer fit those that went. */
static bool can_shed(const struct entry *entry) {
    return !entry->is_taken && entry->parcel.name.detail < WINDOW_AGGREGATES &&
           entry->parcel.name.n_parts_done == 0;
}

/* Takes one level of detail off. The upload ID stays, in case the server has the window already. */
static int shed(struct queue *queue, struct entry *entry) {
    CLEANUP(window_freep) struct window *window = NULL, *reduced = NULL;
    CLEANUP(buffer_done) struct buffer envelope = {0};
    struct entry smaller = *entry;
    struct upload_id id;
    int r;

    r = shelf_decode(&queue->shelf, &entry->parcel, &window, &id);
    if (r >= 0)
        r = window_reduce(window, ++smaller.parcel.name.detail, &reduced);
    if (r < 0)
        return r;
    if (reduced->n_requests == 0)
        smaller.parcel.name.detail = WINDOW_AGGREGATES;

    r = envelope_encode(reduced, &id, &envelope);
    if (r >= 0)
        r = shelf_put(&queue->shelf, &smaller.parcel, &envelope);
    if (r < 0)
        return r;
    shelf_discard(&queue->shelf, &entry->parcel);
    *entry = smaller;
    queue->stats.n_shed++;
    return 0;
}

/* The oldest of those in `place` that have the most detail to shed; failing that, the oldest but for the
 * newest, which has not had its chance yet. */
static struct entry *choose_victim(struct queue *queue, enum place place) {
    struct entry *to_shed = NULL, *to_drop = NULL;

    for (size_t i = 0; i < queue->n_entries; i++) {
        struct entry *entry = &queue->entries[i];

        if (place_of(&entry->parcel) != place || entry->is_taken || entry->is_notice)
            continue;
        if (can_shed(entry) && (!to_shed || entry->parcel.name.detail < to_shed->parcel.name.detail))
            to_shed = entry;
        if (!to_drop && i + 1 < queue->n_entries)
            to_drop = entry;
    }
    return to_shed ? to_shed : to_drop;
}

static void make_room(struct queue *queue, enum place place) {
    while (queue->shelf.used_bytes[place] > queue->shelf.max_bytes[place] && queue->n_entries > 1) {
        struct entry *victim = choose_victim(queue, place);

        if (!victim)
            return;
        if (log_is_due(&queue->next_full_warning_ns))
            log_warning(
                "%s: the queue is full: shedding request detail, then the oldest windows; %s sets its size",
                queue->name, place == PLACE_SPOOL ? "spool_size" : "queue_memory");
        if (!can_shed(victim) || shed(queue, victim) < 0)
            drop(queue, victim, DROP_FULL);
    }
}

static bool has_expired(const struct queue *queue, const struct entry *entry) {
    return queue->max_age_ns > 0 && entry->parcel.name.queued_unix_ns + queue->max_age_ns < unix_ns();
}

static void enforce_limits(struct queue *queue) {
    unsigned n_read = 0;

    for (size_t i = 0; i < queue->n_entries;) {
        struct entry *entry = &queue->entries[i];
        enum drop_reason reason = has_expired(queue, entry) ? DROP_EXPIRED : DROP_FULL;

        if (entry->is_taken || entry->is_notice)
            i++;
        else if (reason == DROP_FULL && queue->n_entries <= QUEUE_MAX_WINDOWS)
            break;
        else if (n_read++ < MAX_READ_ON_EXPIRY)
            drop(queue, entry, reason);
        else
            drop_unread(queue, entry, reason);
    }

    make_room(queue, PLACE_SPOOL); /* first, since what cannot be rewritten there moves to memory */
    make_room(queue, PLACE_MEMORY);
}

static struct entry next_entry(struct queue *queue, enum window_detail detail) {
    struct entry entry = {.parcel.name.detail = detail, .previous_unix_ns = queue->last_queued_unix_ns};

    entry.parcel.name.queued_unix_ns = unix_ns();
    if (queue->n_entries > 0) /* the clock may have been set back */
        entry.parcel.name.queued_unix_ns =
            MAX(entry.parcel.name.queued_unix_ns,
                queue->entries[queue->n_entries - 1].parcel.name.queued_unix_ns + 1);
    return entry;
}

static int append(struct queue *queue, struct entry entry, const struct buffer *envelope) {
    if (envelope->error < 0 || ARRAY_RESERVE(queue->entries, queue->capacity, queue->n_entries + 1) < 0 ||
        shelf_put(&queue->shelf, &entry.parcel, envelope) < 0)
        return -ENOMEM;
    queue->entries[queue->n_entries++] = entry;
    return 0;
}

void queue_push(struct queue *queue, const struct buffer *envelope, enum window_detail detail) {
    struct entry entry = next_entry(queue, detail);

    queue->last_queued_unix_ns = entry.parcel.name.queued_unix_ns;
    queue->stats.n_queued++;
    if (append(queue, entry, envelope) < 0)
        count_drop(queue, &entry, NULL, DROP_NO_MEMORY);
    enforce_limits(queue);
    own_up(queue);
}

bool queue_has_held(const struct queue *queue) {
    for (size_t i = 0; i < queue->n_entries; i++)
        if (queue->entries[i].is_held)
            return true;
    return false;
}

bool queue_has_untried(const struct queue *queue) {
    for (size_t i = 0; i < queue->n_entries; i++)
        if (queue->entries[i].n_faults == 0)
            return true;
    return false;
}

/* It waits for the backlog to clear, so that it takes no window's room, and covers a whole outage. */
static void queue_notice_if_due(struct queue *queue) {
    CLEANUP(buffer_done) struct buffer envelope = {0};
    struct entry entry;

    if (!notice_has_news(&queue->notice) || queue->notice_must_wait || queue_has_untried(queue))
        return;
    entry = next_entry(queue, WINDOW_AGGREGATES);
    entry.is_notice = true;
    if (notice_encode(&queue->notice, &envelope) < 0 || append(queue, entry, &envelope) < 0)
        return;

    notice_clear(&queue->notice, queue->shelf.folder_fd);
    queue->notice_must_wait = true;
}

/* The oldest, except that one which was held or broke the server lets the others go first. */
static struct entry *choose_next(struct queue *queue) {
    struct entry *next = queue->entries;

    for (size_t i = 1; i < queue->n_entries && next->n_faults > 0; i++)
        if (queue->entries[i].n_faults < next->n_faults)
            next = &queue->entries[i];
    return next;
}

static int take_readable(struct queue *queue, struct delivery *delivery) {
    for (queue_notice_if_due(queue); queue->n_entries > 0; queue_notice_if_due(queue)) {
        struct entry *entry = choose_next(queue);
        struct error error = {0};
        int r = shelf_load(&queue->shelf, &entry->parcel, &delivery->envelope);

        if (is_passing(r))
            return r;
        if (r >= 0)
            r = envelope_peek(delivery->envelope.data, delivery->envelope.size, &delivery->id, &error);
        if (r >= 0) {
            entry->is_taken = true;
            delivery->n_parts_done = entry->parcel.name.n_parts_done;
            return 1;
        }
        log_debug("%s: dropping a spooled window: %s", queue->name, error_message(&error, r));
        drop_unread(queue, entry, DROP_DAMAGED);
        buffer_clear(&delivery->envelope);
    }
    return 0;
}

int queue_take(struct queue *queue, struct delivery *delivery) {
    int r;

    enforce_limits(queue);
    r = take_readable(queue, delivery);
    own_up(queue);
    return r;
}

static void finish_delivered(struct queue *queue, struct entry *entry) {
    CLEANUP(window_freep) struct window *window = NULL;

    /* A window that could not be read did not say whose it was. The last of the backlog is the newest. */
    if (notice_has_news(&queue->notice) && queue->n_entries == 1 &&
        shelf_decode(&queue->shelf, &entry->parcel, &window, NULL) >= 0)
        notice_take_labels(&queue->notice, window);
    queue->notice_must_wait = false;

    if (entry->has_lost_a_part) {
        drop_unread(queue, entry, DROP_REFUSED);
        return;
    }
    if (!entry->is_notice) {
        queue->stats.n_delivered++;
        queue->stats.delivered_bytes += entry->parcel.size;
    }
    remove_entry(queue, entry);
}

static enum outcome finish_failed(struct queue *queue, struct entry *entry, enum outcome outcome) {
    if (outcome == OUTCOME_HELD) {
        entry->is_held = true;
        entry->n_faults++;
    } else if (outcome == OUTCOME_FAULT) {
        entry->n_strikes += entry->n_faults++ > 0 && queue->stats.n_delivered > entry->n_delivered_at_fault;
        entry->n_delivered_at_fault = queue->stats.n_delivered;
    }

    if (outcome == OUTCOME_DAMAGED)
        drop_unread(queue, entry, DROP_DAMAGED);
    else if (outcome == OUTCOME_REFUSED || entry->n_strikes >= MAX_STRIKES ||
             (outcome == OUTCOME_TOO_LARGE && (!can_shed(entry) || shed(queue, entry) < 0)))
        return drop(queue, entry, DROP_REFUSED) == DROP_DAMAGED ? OUTCOME_DAMAGED : outcome;
    return outcome;
}

enum outcome queue_finish(struct queue *queue, const struct delivery *delivery, enum outcome outcome) {
    struct entry *entry = queue->entries;

    while (!entry->is_taken)
        entry++;
    entry->is_taken = false;
    entry->has_lost_a_part |= delivery->refused_part.message[0] != '\0';
    queue->stats.n_failed_attempts += outcome != OUTCOME_DELIVERED || entry->has_lost_a_part;

    if (outcome == OUTCOME_DELIVERED) {
        finish_delivered(queue, entry);
    } else {
        if (delivery->n_parts_done != entry->parcel.name.n_parts_done)
            shelf_note_progress(&queue->shelf, &entry->parcel, delivery->n_parts_done);
        outcome = finish_failed(queue, entry, outcome);
    }
    own_up(queue);
    return outcome;
}

struct queue_stats queue_stats(const struct queue *queue) {
    struct queue_stats stats = queue->stats;
    uint64_t now_ns = unix_ns();

    for (size_t i = 0; i < queue->n_entries; i++)
        stats.n_waiting += !queue->entries[i].is_notice;
    stats.n_spool_errors = queue->shelf.n_spool_errors;
    stats.memory_bytes = queue->shelf.used_bytes[PLACE_MEMORY];
    stats.spool_bytes = queue->shelf.used_bytes[PLACE_SPOOL];
    if (queue->n_entries > 0 && queue->entries[0].parcel.name.queued_unix_ns < now_ns)
        stats.lag_ns = now_ns - queue->entries[0].parcel.name.queued_unix_ns;
    return stats;
}

/* A folder that was only moved still has its windows. The one in flight may yet arrive. */
static void replace_folder(struct queue *queue, int folder_fd) {
    for (size_t i = queue->n_entries; i-- > 0;) {
        struct entry *entry = &queue->entries[i];

        if (place_of(&entry->parcel) == PLACE_SPOOL &&
            !spool_move(queue->shelf.folder_fd, folder_fd, entry->parcel.name) && !entry->is_taken)
            drop(queue, entry, DROP_DAMAGED);
    }
    spool_remove_notice(queue->shelf.folder_fd);
    closep(&queue->shelf.folder_fd);
    queue->shelf.folder_fd = folder_fd;
    queue->notice.is_unsaved = notice_has_news(&queue->notice);
    log_warning("%s: its folder in the spool was deleted or moved, and has been made again", queue->name);
}

void queue_mend_spool(struct queue *queue, int spool_fd) {
    if (!file_is_at(queue->shelf.folder_fd, spool_fd, queue->name)) {
        int fd = spool_open_folder(spool_fd, queue->name);

        if (fd < 0)
            return; /* the next write fails too, and is logged */
        replace_folder(queue, fd);
    }
    for (size_t i = 0;
         shelf_has_spool(&queue->shelf) && queue->shelf.used_bytes[PLACE_MEMORY] > 0 && i < queue->n_entries;
         i++)
        if (place_of(&queue->entries[i].parcel) == PLACE_MEMORY &&
            shelf_move_to_spool(&queue->shelf, &queue->entries[i].parcel) < 0)
            break;
    own_up(queue);
}

void queue_set_limits(struct queue *queue, const struct destination_options *options) {
    queue->max_age_ns = options->max_age_ns;
    queue->shelf.max_bytes[PLACE_MEMORY] = options->max_memory_bytes;
    queue->shelf.max_bytes[PLACE_SPOOL] = options->max_spool_bytes;
}

static int add_found(void *context, struct spool_name name, size_t size) {
    struct queue *queue = context;
    struct entry entry = {.parcel = {.name = name, .size = size}};

    if (ARRAY_RESERVE(queue->entries, queue->capacity, queue->n_entries + 1) < 0)
        return -ENOMEM;
    queue->entries[queue->n_entries++] = entry;
    shelf_adopt(&queue->shelf, &entry.parcel);
    return 0;
}

static int compare_entries(const void *a, const void *b) {
    const struct spool_name *x = &((const struct entry *)a)->parcel.name,
                            *y = &((const struct entry *)b)->parcel.name;

    if (x->queued_unix_ns != y->queued_unix_ns)
        return COMPARE(x->queued_unix_ns, y->queued_unix_ns);
    return COMPARE(x->detail, y->detail);
}

static int recover(struct queue *queue) {
    int r = spool_scan(queue->shelf.folder_fd, add_found, queue);

    if (r < 0 || queue->n_entries == 0)
        return r;
    qsort(queue->entries, queue->n_entries, sizeof(struct entry), compare_entries);

    /* A crash in the middle of shed() leaves one window twice. */
    for (size_t i = queue->n_entries - 1; i > 0; i--)
        if (queue->entries[i].parcel.name.queued_unix_ns == queue->entries[i - 1].parcel.name.queued_unix_ns)
            remove_entry(queue, &queue->entries[i]);
    for (size_t i = 1; i < queue->n_entries; i++)
        queue->entries[i].previous_unix_ns = queue->entries[i - 1].parcel.name.queued_unix_ns;
    queue->stats.n_queued = queue->n_entries;
    return 0;
}

int queue_new(const struct destination_options *options, int spool_fd, struct queue **ret) {
    CLEANUP(queue_freep) struct queue *queue = calloc(1, sizeof(*queue));

    if (!queue)
        return -ENOMEM;
    memcpy(queue->name, options->name, sizeof(queue->name));
    queue->shelf.destination = queue->name;
    queue_set_limits(queue, options);

    queue->shelf.folder_fd = spool_fd < 0 ? -EBADF : spool_open_folder(spool_fd, options->name);
    if (options->hears_of_losses && notice_open(&queue->notice, queue->shelf.folder_fd) < 0)
        return -ENOMEM;
    if (spool_fd >= 0) {
        int r = queue->shelf.folder_fd < 0 ? queue->shelf.folder_fd : recover(queue);

        if (r < 0)
            return r;
    }
    *ret = TAKE_PTR(queue);
    return 0;
}

static void log_remainder(const struct queue *queue) {
    size_t n[N_PLACES] = {0};

    for (size_t i = 0; i < queue->n_entries; i++)
        n[place_of(&queue->entries[i].parcel)] += !queue->entries[i].is_notice;
    if (n[PLACE_SPOOL] > 0)
        log_info("%s: windows left in the spool: %zu", queue->name, n[PLACE_SPOOL]);
    if (n[PLACE_MEMORY] > 0)
        log_warning("%s: undelivered windows lost: %zu; %s", queue->name, n[PLACE_MEMORY],
                    queue->shelf.folder_fd < 0       ? "a spool (--state-dir) would keep them"
                    : shelf_has_spool(&queue->shelf) ? "they could not be written to the spool"
                                                     : "a spool_size above 0 would keep them");
}

void queue_free(struct queue *queue) {
    drop_log_tell(&queue->drop_log, queue->name, true);
    log_remainder(queue);
    notice_done(&queue->notice);
    for (size_t i = 0; i < queue->n_entries; i++)
        free(queue->entries[i].parcel.data);
    free(queue->entries);
    closep(&queue->shelf.folder_fd);
    free(queue);
}
