/* SPDX-License-Identifier: MIT */
#include "export/sender.h"

#include <string.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"

#define FIRST_BACKOFF_NS (500 * NS_PER_MS)
#define MAX_BACKOFF_NS (60 * NS_PER_SEC)

enum phase {
    PHASE_STOPPED,
    PHASE_RUNNING,
    PHASE_DRAINING,
    PHASE_STOPPING,
};

struct sender {
    char name[DESTINATION_NAME_BYTES];
    const struct destination_options *options;
    pthread_t thread;
    bool has_thread;
    int cancel_fd;

    pthread_mutex_t lock; /* for the three below; never held during an attempt */
    struct queue *queue;
    enum phase phase;
    bool is_failing;
    pthread_cond_t changed;

    /* The thread's own. */
    void *state;
    unsigned n_failures; /* in a row */
    bool owes_good_news; /* the log's last word is that it cannot deliver */
    bool waits_for_held; /* the pause is for windows that were held on their way, and not for new ones */
    uint64_t next_attempt_ns;
    uint64_t next_warning_ns;
    uint64_t next_refusal_warning_ns;
};

static void delivery_done(struct delivery *delivery) {
    buffer_done(&delivery->envelope);
    window_freep(&delivery->window);
}

static enum outcome attempt(struct sender *sender, struct delivery *delivery) {
    const struct destination_kind *kind = sender->options->kind;

    if (!kind->takes_envelope) {
        int r = envelope_decode(delivery->envelope.data, delivery->envelope.size, &READ_LIMITS_UPLOAD,
                                &delivery->window, NULL, &delivery->error);

        if (r < 0)
            return delivery_fail_errno(delivery, r);
    }
    return kind->deliver(sender->options, &sender->state, delivery);
}

uint64_t retry_delay_ns(unsigned n_earlier_failures, uint64_t at_least_ns) {
    uint64_t half_ns = MIN(FIRST_BACKOFF_NS << MIN(n_earlier_failures, 16), MAX_BACKOFF_NS) / 2;

    return MAX(half_ns, at_least_ns) + arc4random_uniform((uint32_t)(half_ns / NS_PER_US)) * NS_PER_US;
}

static void note_success(struct sender *sender, const struct delivery *delivery) {
    bool was_heard = sender->options->kind->takes_envelope || delivery->n_parts_done > 0;

    /* A window with nothing to send proves nothing. */
    if (!was_heard || queue_has_held(sender->queue))
        return;
    if (TAKE_VALUE(sender->owes_good_news, false))
        log_info("%s: delivering to %s again", sender->name, sender->options->location);
    sender->is_failing = false;
    sender->n_failures = 0;
    sender->next_attempt_ns = sender->next_warning_ns = 0;
}

static void back_off(struct sender *sender, const struct delivery *delivery, bool is_held) {
    if (sender->phase != PHASE_STOPPING && log_is_due(&sender->next_warning_ns))
        log_warning("%s: cannot deliver to %s: %s%s", sender->name, sender->options->location,
                    delivery->error.message, sender->phase == PHASE_RUNNING ? "; will retry" : "");
    sender->is_failing = sender->owes_good_news = true;
    sender->waits_for_held = is_held;
    sender->next_attempt_ns = monotonic_ns() + retry_delay_ns(sender->n_failures++, delivery->retry_after_ns);
    if (sender->phase == PHASE_DRAINING && !(is_held && queue_has_untried(sender->queue)))
        sender->phase = PHASE_STOPPING;
}

static void note_refusal(struct sender *sender, const char *cause, const char *result) {
    sender->is_failing = true;
    if (log_is_due(&sender->next_refusal_warning_ns))
        log_warning("%s: a window cannot go to %s: %s; %s", sender->name, sender->options->location, cause,
                    result);
}

static void react(struct sender *sender, const struct delivery *delivery, enum outcome outcome) {
    if (outcome != OUTCOME_DELIVERED)
        log_debug("%s: %s", sender->name, delivery->error.message);

    switch (outcome) {
    case OUTCOME_DELIVERED:
        note_success(sender, delivery);
        break;
    case OUTCOME_UNAVAILABLE:
    case OUTCOME_HELD:
    case OUTCOME_FAULT:
        back_off(sender, delivery, outcome == OUTCOME_HELD);
        break;
    case OUTCOME_TOO_LARGE:
        note_refusal(sender, delivery->error.message, "trying with less detail, if it has any");
        break;
    case OUTCOME_REFUSED:
        note_refusal(sender, delivery->error.message, "dropping it");
        break;
    case OUTCOME_DAMAGED: /* no fault of the destination's, and the queue has logged it */
        break;
    }
    if (delivery->refused_part.message[0])
        note_refusal(sender, delivery->refused_part.message, "dropping that part");
}

/* Called with the lock held. False if the queue is empty. */
static bool send_next(struct sender *sender) {
    CLEANUP(delivery_done) struct delivery delivery = {.cancel_fd = sender->cancel_fd};
    int r = queue_take(sender->queue, &delivery);
    enum outcome outcome;

    if (r == 0)
        return false;
    if (r < 0) {
        outcome = delivery_fail(&delivery, OUTCOME_UNAVAILABLE, "%s", strerror(-r));
    } else {
        pthread_mutex_unlock(&sender->lock);
        outcome = attempt(sender, &delivery);
        pthread_mutex_lock(&sender->lock);
        outcome = queue_finish(sender->queue, &delivery, outcome);
    }
    react(sender, &delivery, outcome);
    return true;
}

static bool must_pause(const struct sender *sender) {
    return sender->phase == PHASE_RUNNING && monotonic_ns() < sender->next_attempt_ns &&
           !(sender->waits_for_held && queue_has_untried(sender->queue));
}

static void *run(void *context) {
    struct sender *sender = context;
    LOCK_SCOPE(&sender->lock);

    while (sender->phase != PHASE_STOPPING)
        if (must_pause(sender))
            cond_wait_until(&sender->changed, &sender->lock, sender->next_attempt_ns);
        else if (send_next(sender))
            continue;
        else if (sender->phase == PHASE_RUNNING)
            pthread_cond_wait(&sender->changed, &sender->lock);
        else
            break;

    sender->phase = PHASE_STOPPED;
    pthread_cond_broadcast(&sender->changed);
    return NULL;
}

int sender_start(struct sender *sender, const struct destination_options *options) {
    LOCK_SCOPE(&sender->lock);
    eventfd_t old_cancellations;
    int r;

    (void)eventfd_read(sender->cancel_fd, &old_cancellations);
    queue_set_limits(sender->queue, options);
    sender->options = options;
    sender->n_failures = 0;
    sender->next_attempt_ns = sender->next_warning_ns = sender->next_refusal_warning_ns = 0;

    r = thread_start(&sender->thread, options->kind->name, run, sender);
    sender->has_thread = r >= 0;
    sender->phase = r >= 0 ? PHASE_RUNNING : PHASE_STOPPED;
    sender->is_failing |= r < 0;
    return r;
}

void sender_ask_to_stop(struct sender *sender, bool drain) {
    LOCK_SCOPE(&sender->lock);

    if (sender->phase == PHASE_RUNNING)
        sender->phase = drain ? PHASE_DRAINING : PHASE_STOPPING;
    pthread_cond_broadcast(&sender->changed);
}

static void cancel_at(struct sender *sender, uint64_t deadline_ns) {
    LOCK_SCOPE(&sender->lock);

    while (sender->phase != PHASE_STOPPED && monotonic_ns() < deadline_ns)
        cond_wait_until(&sender->changed, &sender->lock, deadline_ns);
    sender->phase = PHASE_STOPPING;
    pthread_cond_broadcast(&sender->changed);
    (void)eventfd_write(sender->cancel_fd, 1);
}

void sender_stop(struct sender *sender, uint64_t deadline_ns) {
    if (!sender->has_thread)
        return;
    cancel_at(sender, deadline_ns);
    pthread_join(sender->thread, NULL);
    sender->has_thread = false;
    if (sender->state)
        sender->options->kind->free_state(TAKE_PTR(sender->state));
}

void sender_push(struct sender *sender, const struct buffer *envelope, enum window_detail detail) {
    LOCK_SCOPE(&sender->lock);

    queue_push(sender->queue, envelope, detail);
    pthread_cond_broadcast(&sender->changed);
}

void sender_mend_spool(struct sender *sender, int spool_fd) {
    LOCK_SCOPE(&sender->lock);

    queue_mend_spool(sender->queue, spool_fd);
}

void sender_stats(struct sender *sender, struct sender_stats *ret) {
    LOCK_SCOPE(&sender->lock);

    memcpy(ret->name, sender->name, sizeof(ret->name));
    ret->queue = queue_stats(sender->queue);
    ret->is_failing = sender->is_failing;
}

const char *sender_name(const struct sender *sender) {
    return sender->name;
}

DEFINE_CLEANUP(struct sender *, sender_free)

int sender_new(const struct destination_options *options, int spool_fd, struct sender **ret) {
    CLEANUP(sender_freep) struct sender *sender = malloc(sizeof(*sender));
    int r;

    if (!sender)
        return -ENOMEM;
    *sender = (struct sender){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    memcpy(sender->name, options->name, sizeof(sender->name));

    sender->cancel_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    r = sender->cancel_fd < 0 ? -errno : queue_new(options, spool_fd, &sender->queue);
    if (r < 0)
        return r;
    *ret = TAKE_PTR(sender);
    return 0;
}

void sender_free(struct sender *sender) {
    sender_stop(sender, 0);
    queue_freep(&sender->queue);
    closep(&sender->cancel_fd);
    free(sender);
}
