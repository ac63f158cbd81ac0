/* SPDX-License-Identifier: MIT */
#include "export/queue.h"

#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/log.h"
#include "export/spool.h"

#define DISK_BLOCK_BYTES (4 * KIB)

/* A window that breaks the server this often, while others get through in between, is the cause. */
#define MAX_STRIKES 3

enum place {
    PLACE_MEMORY,
    PLACE_SPOOL,
};

struct entry {
    struct spool_name name;
    char *data; /* NULL if it is in the spool */
    size_t size;
    bool is_taken;
    uint8_t n_strikes;
    uint32_t n_faults;
    uint64_t n_delivered_at_fault;
};

struct queue {
    char name[DESTINATION_NAME_BYTES];
    int folder_fd;
    uint64_t max_age_ns;
    uint64_t max_bytes[2]; /* by enum place */
    uint64_t used_bytes[2];

    struct entry *entries; /* oldest first */
    size_t n_entries;
    size_t capacity;

    struct queue_stats stats;
    uint64_t next_full_warning_ns;
    uint64_t next_spool_warning_ns;
};

const char *drop_reason_name(enum drop_reason reason) {
    static const char *const names[N_DROP_REASONS] = {"full", "expired", "refused", "damaged", "no_memory"};

    return names[reason];
}

static enum place place_of(const struct entry *entry) {
    return entry->data ? PLACE_MEMORY : PLACE_SPOOL;
}

static size_t footprint_bytes(const struct entry *entry) {
    return entry->data ? entry->size : roundup(entry->size, DISK_BLOCK_BYTES);
}

/* Gives a named entry its content. */
static int store(struct queue *queue, struct entry *entry, const struct buffer *envelope) {
    bool has_spool = queue->folder_fd >= 0 && queue->max_bytes[PLACE_SPOOL] > 0;
    int r = has_spool ? spool_write(queue->folder_fd, entry->name, envelope) : -ENOENT;

    if (r < 0 && has_spool) {
        queue->stats.n_spool_errors++;
        if (log_is_due(&queue->next_spool_warning_ns))
            log_warning("%s: cannot write to the spool: %s; queueing in memory", queue->name, strerror(-r));
    }
    entry->data = NULL;
    entry->size = envelope->size;
    if (r < 0) {
        entry->data = malloc(envelope->size);
        if (!entry->data)
            return -ENOMEM;
        memcpy(entry->data, envelope->data, envelope->size);
    }
    queue->used_bytes[place_of(entry)] += footprint_bytes(entry);
    return 0;
}

static int load(const struct queue *queue, const struct entry *entry, struct buffer *out) {
    return entry->data ? buffer_add(out, entry->data, entry->size)
                       : spool_read(queue->folder_fd, entry->name, out);
}

static void discard_content(struct queue *queue, const struct entry *entry) {
    queue->used_bytes[place_of(entry)] -= footprint_bytes(entry);
    if (!entry->data)
        spool_remove(queue->folder_fd, entry->name);
    free(entry->data);
}

static void remove_entry(struct queue *queue, struct entry *entry) {
    discard_content(queue, entry);
    queue->n_entries--;
    memmove(entry, entry + 1, (size_t)(queue->entries + queue->n_entries - entry) * sizeof(*entry));
}

static void drop(struct queue *queue, struct entry *entry, enum drop_reason reason) {
    queue->stats.n_dropped[reason]++;
    remove_entry(queue, entry);
}

/* The parts that remain of a half-sent window would no longer fit those that went. */
static bool can_shed(const struct entry *entry) {
    return !entry->is_taken && entry->name.detail < WINDOW_AGGREGATES && entry->name.n_parts_done == 0;
}

/* Takes one level of detail off. The upload ID stays, in case the server has the window already. */
static int shed(struct queue *queue, struct entry *entry) {
    CLEANUP(window_freep) struct window *window = NULL, *reduced = NULL;
    CLEANUP(buffer_done) struct buffer envelope = {0};
    struct entry smaller = *entry;
    struct upload_id id;
    int r;

    r = load(queue, entry, &envelope);
    if (r >= 0)
        r = envelope_decode(envelope.data, envelope.size, &READ_LIMITS_UPLOAD, &window, &id, NULL);
    if (r >= 0)
        r = window_reduce(window, ++smaller.name.detail, &reduced);
    if (r < 0)
        return r;
    if (reduced->n_requests == 0)
        smaller.name.detail = WINDOW_AGGREGATES;

    buffer_clear(&envelope);
    r = envelope_encode(reduced, &id, &envelope);
    if (r >= 0)
        r = store(queue, &smaller, &envelope);
    if (r < 0)
        return r;
    discard_content(queue, entry);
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

        if (place_of(entry) != place || entry->is_taken)
            continue;
        if (can_shed(entry) && (!to_shed || entry->name.detail < to_shed->name.detail))
            to_shed = entry;
        if (!to_drop && i + 1 < queue->n_entries)
            to_drop = entry;
    }
    return to_shed ? to_shed : to_drop;
}

static void make_room(struct queue *queue, enum place place) {
    while (queue->used_bytes[place] > queue->max_bytes[place] && queue->n_entries > 1) {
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
    return queue->max_age_ns > 0 && entry->name.queued_unix_ns + queue->max_age_ns < unix_ns();
}

static void enforce_limits(struct queue *queue) {
    for (size_t i = 0; i < queue->n_entries;)
        if (queue->entries[i].is_taken)
            i++;
        else if (has_expired(queue, &queue->entries[i]))
            drop(queue, &queue->entries[i], DROP_EXPIRED);
        else if (queue->n_entries > QUEUE_MAX_WINDOWS)
            drop(queue, &queue->entries[i], DROP_FULL);
        else
            break;

    make_room(queue, PLACE_SPOOL); /* first, since what cannot be rewritten there moves to memory */
    make_room(queue, PLACE_MEMORY);
}

void queue_push(struct queue *queue, const struct buffer *envelope, enum window_detail detail) {
    struct entry entry = {.name = {.queued_unix_ns = unix_ns(), .detail = detail}};

    if (queue->n_entries > 0) /* the clock may have been set back */
        entry.name.queued_unix_ns =
            MAX(entry.name.queued_unix_ns, queue->entries[queue->n_entries - 1].name.queued_unix_ns + 1);

    queue->stats.n_queued++;
    if (envelope->error < 0 || ARRAY_RESERVE(queue->entries, queue->capacity, queue->n_entries + 1) < 0 ||
        store(queue, &entry, envelope) < 0) {
        queue->stats.n_dropped[DROP_NO_MEMORY]++;
        return;
    }
    queue->entries[queue->n_entries++] = entry;
    enforce_limits(queue);
}

/* The oldest, except that one which broke the server lets the others go first. */
static struct entry *choose_next(struct queue *queue) {
    struct entry *next = queue->entries;

    for (size_t i = 1; i < queue->n_entries && next->n_faults > 0; i++)
        if (queue->entries[i].n_faults < next->n_faults)
            next = &queue->entries[i];
    return next;
}

int queue_take(struct queue *queue, struct delivery *delivery) {
    enforce_limits(queue);

    while (queue->n_entries > 0) {
        struct entry *entry = choose_next(queue);
        struct error error = {0};
        int r = load(queue, entry, &delivery->envelope);

        if (r == -ENOMEM || r == -EMFILE || r == -ENFILE)
            return r;
        if (r >= 0)
            r = envelope_peek(delivery->envelope.data, delivery->envelope.size, &delivery->id, &error);
        if (r >= 0) {
            entry->is_taken = true;
            delivery->n_parts_done = entry->name.n_parts_done;
            return 1;
        }
        log_warning("%s: dropping a spooled window: %s", queue->name, error_message(&error, r));
        drop(queue, entry, DROP_DAMAGED);
        buffer_clear(&delivery->envelope);
    }
    return 0;
}

static void note_progress(struct queue *queue, struct entry *entry, uint32_t n_parts_done) {
    struct spool_name name = entry->name;

    name.n_parts_done = n_parts_done;
    if (entry->data || spool_rename(queue->folder_fd, entry->name, name) >= 0)
        entry->name = name;
    else
        queue->stats.n_spool_errors++;
}

void queue_finish(struct queue *queue, const struct delivery *delivery, enum outcome outcome) {
    struct entry *entry = queue->entries;

    while (!entry->is_taken)
        entry++;
    entry->is_taken = false;

    if (outcome == OUTCOME_DELIVERED) {
        queue->stats.n_delivered++;
        queue->stats.delivered_bytes += entry->size;
        remove_entry(queue, entry);
        return;
    }

    queue->stats.n_failed_attempts++;
    if (delivery->n_parts_done != entry->name.n_parts_done)
        note_progress(queue, entry, delivery->n_parts_done);
    if (outcome == OUTCOME_FAULT) {
        entry->n_strikes += entry->n_faults++ > 0 && queue->stats.n_delivered > entry->n_delivered_at_fault;
        entry->n_delivered_at_fault = queue->stats.n_delivered;
    }

    if (outcome == OUTCOME_DAMAGED)
        drop(queue, entry, DROP_DAMAGED);
    else if (outcome == OUTCOME_REFUSED || entry->n_strikes >= MAX_STRIKES ||
             (outcome == OUTCOME_TOO_LARGE && (!can_shed(entry) || shed(queue, entry) < 0)))
        drop(queue, entry, DROP_REFUSED);
}

struct queue_stats queue_stats(const struct queue *queue) {
    struct queue_stats stats = queue->stats;
    uint64_t now_ns = unix_ns();

    stats.n_waiting = queue->n_entries;
    stats.memory_bytes = queue->used_bytes[PLACE_MEMORY];
    stats.spool_bytes = queue->used_bytes[PLACE_SPOOL];
    if (queue->n_entries > 0 && queue->entries[0].name.queued_unix_ns < now_ns)
        stats.lag_ns = now_ns - queue->entries[0].name.queued_unix_ns;
    return stats;
}

size_t queue_count_unspooled(const struct queue *queue) {
    size_t n = 0;

    for (size_t i = 0; i < queue->n_entries; i++)
        n += place_of(&queue->entries[i]) == PLACE_MEMORY;
    return n;
}

void queue_set_limits(struct queue *queue, const struct destination_options *options) {
    queue->max_age_ns = options->max_age_ns;
    queue->max_bytes[PLACE_MEMORY] = options->max_memory_bytes;
    queue->max_bytes[PLACE_SPOOL] = options->max_spool_bytes;
}

static int add_found(void *context, struct spool_name name, size_t size) {
    struct queue *queue = context;
    struct entry entry = {.name = name, .size = size};

    if (ARRAY_RESERVE(queue->entries, queue->capacity, queue->n_entries + 1) < 0)
        return -ENOMEM;
    queue->entries[queue->n_entries++] = entry;
    queue->used_bytes[PLACE_SPOOL] += footprint_bytes(&entry);
    return 0;
}

static int compare_entries(const void *a, const void *b) {
    const struct spool_name *x = &((const struct entry *)a)->name, *y = &((const struct entry *)b)->name;

    if (x->queued_unix_ns != y->queued_unix_ns)
        return COMPARE(x->queued_unix_ns, y->queued_unix_ns);
    return COMPARE(x->detail, y->detail);
}

static int recover(struct queue *queue) {
    int r = spool_scan(queue->folder_fd, add_found, queue);

    if (r < 0 || queue->n_entries == 0)
        return r;
    qsort(queue->entries, queue->n_entries, sizeof(struct entry), compare_entries);

    /* A crash in the middle of shed() leaves one window twice. */
    for (size_t i = queue->n_entries - 1; i > 0; i--)
        if (queue->entries[i].name.queued_unix_ns == queue->entries[i - 1].name.queued_unix_ns)
            remove_entry(queue, &queue->entries[i]);
    queue->stats.n_queued = queue->n_entries;
    return 0;
}

int queue_new(const struct destination_options *options, int spool_fd, struct queue **ret) {
    CLEANUP(queue_freep) struct queue *queue = calloc(1, sizeof(*queue));

    if (!queue)
        return -ENOMEM;
    memcpy(queue->name, options->name, sizeof(queue->name));
    queue_set_limits(queue, options);

    queue->folder_fd = spool_fd < 0 ? -EBADF : spool_open_folder(spool_fd, options->name);
    if (spool_fd >= 0) {
        int r = queue->folder_fd < 0 ? queue->folder_fd : recover(queue);

        if (r < 0)
            return r;
    }
    *ret = TAKE_PTR(queue);
    return 0;
}

void queue_free(struct queue *queue) {
    for (size_t i = 0; i < queue->n_entries; i++)
        free(queue->entries[i].data);
    free(queue->entries);
    closep(&queue->folder_fd);
    free(queue);
}
