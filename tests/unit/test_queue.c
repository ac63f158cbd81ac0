/* SPDX-License-Identifier: MIT */
#include <fcntl.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "export/queue.h"
#include "export/spool.h"
#include "support/faults.h"
#include "support/scratch_folder.h"
#include "support/traffic.h"
#include "support/unit.h"

#define N_REQUESTS 600
#define N_KEPT 300

static struct destination_options options;
static char *folder;
static int spool_fd;

static int set_up(void **state) {
    options = (struct destination_options){.name = "test", .max_memory_bytes = MIB, .max_spool_bytes = MIB};
    folder = scratch_folder_new();
    spool_fd = must(spool_open(folder, NULL));
    return 0;
}

static int tear_down(void **state) {
    close(spool_fd);
    scratch_folder_remove(folder);
    return 0;
}

static struct queue *open_queue(int fd) {
    struct queue *queue;

    must(queue_new(&options, fd, &queue));
    return queue;
}

/* A window is known by the first byte of its upload ID. */
static struct buffer encode(uint8_t number, unsigned n_requests) {
    CLEANUP(window_freep) struct window *window = traffic_window(n_requests, n_requests / 2, number);
    struct buffer envelope = {0};

    must(envelope_encode(window, &(struct upload_id){{number}}, &envelope));
    return envelope;
}

static void push(struct queue *queue, uint8_t number) {
    CLEANUP(buffer_done) struct buffer envelope = encode(number, N_REQUESTS);

    queue_push(queue, &envelope, WINDOW_ALL);
}

struct taken {
    int number; /* -1 if the queue was empty */
    size_t n_requests;
    uint32_t n_parts_done;
};

static struct taken attempt(struct queue *queue, enum outcome outcome, uint32_t n_parts_sent) {
    CLEANUP(window_freep) struct window *window = NULL;
    struct delivery delivery = {0};
    struct taken taken = {-1};

    if (must(queue_take(queue, &delivery)) > 0) {
        must(envelope_decode(delivery.envelope.data, delivery.envelope.size, &READ_LIMITS_UPLOAD, &window,
                             NULL, NULL));
        assert_int_equal(profile_total(window->profile)->cpu_ns, NS_PER_MS * 10 * N_REQUESTS);
        taken = (struct taken){delivery.id.bytes[0], window->n_requests, delivery.n_parts_done};
        delivery.n_parts_done += n_parts_sent;
        queue_finish(queue, &delivery, outcome);
    }
    buffer_done(&delivery.envelope);
    return taken;
}

static struct taken deliver(struct queue *queue) {
    return attempt(queue, OUTCOME_DELIVERED, 0);
}

static void assert_balanced(const struct queue *queue) {
    struct queue_stats stats = queue_stats(queue);
    uint64_t n = stats.n_delivered + stats.n_waiting;

    for (size_t i = 0; i < N_DROP_REASONS; i++)
        n += stats.n_dropped[i];
    assert_int_equal(n, stats.n_queued);
}

/* Whatever the bound: nothing is dropped while any detail is left, the older has no more detail than the
 * newer, and ordinary requests have gone everywhere before a kept one goes anywhere. */
static void check_eviction(int fd, uint64_t max_bytes, unsigned seen[4]) {
    CLEANUP(queue_freep) struct queue *queue = NULL;
    const int n_windows = 6;
    struct queue_stats stats;
    size_t previous = 0;

    options.max_memory_bytes = options.max_spool_bytes = max_bytes;
    queue = open_queue(fd);
    for (int i = 0; i < n_windows; i++)
        push(queue, (uint8_t)i);
    stats = queue_stats(queue);
    assert_true(stats.memory_bytes + stats.spool_bytes <= max_bytes);
    seen[3] += stats.n_dropped[DROP_FULL] > 0;

    for (int i = (int)stats.n_dropped[DROP_FULL]; i < n_windows; i++) {
        struct taken taken = deliver(queue);

        assert_int_equal(taken.number, i);
        assert_true(taken.n_requests >= previous);
        if (stats.n_dropped[DROP_FULL] > 0)
            assert_int_equal(taken.n_requests, 0);
        if (i > 0 && previous == 0)
            assert_true(taken.n_requests <= N_KEPT);
        previous = taken.n_requests;
        seen[taken.n_requests / N_KEPT]++;
    }
    assert_int_equal(deliver(queue).number, -1);
    assert_int_equal(queue_stats(queue).memory_bytes + queue_stats(queue).spool_bytes, 0);
    assert_balanced(queue);
}

static void detail_goes_before_aggregates_oldest_first(void **state) {
    unsigned in_memory[4] = {0}, on_disk[4] = {0};

    for (uint64_t max_bytes = KIB; max_bytes < 200 * KIB; max_bytes = max_bytes * 8 / 5) {
        check_eviction(-1, max_bytes, in_memory);
        check_eviction(spool_fd, max_bytes + 4 * KIB, on_disk);
    }
    for (size_t i = 0; i < 4; i++)
        assert_true(in_memory[i] > 0 && on_disk[i] > 0);
}

static void a_window_larger_than_the_queue_gets_its_chance(void **state) {
    CLEANUP(queue_freep) struct queue *queue = NULL;

    options.max_memory_bytes = 1;
    queue = open_queue(-1);
    push(queue, 1);
    assert_int_equal(deliver(queue).n_requests, N_REQUESTS);
}

static void the_window_in_flight_is_left_alone(void **state) {
    CLEANUP(queue_freep) struct queue *queue = NULL;
    struct delivery delivery = {0};

    options.max_memory_bytes = 1;
    queue = open_queue(-1);
    push(queue, 1);
    assert_int_equal(queue_take(queue, &delivery), 1);
    push(queue, 2);
    push(queue, 3);
    queue_finish(queue, &delivery, OUTCOME_DELIVERED);
    buffer_done(&delivery.envelope);
    assert_int_equal(deliver(queue).number, 3);
    assert_int_equal(queue_stats(queue).n_dropped[DROP_FULL], 1);
}

static void the_spool_keeps_order_and_progress(void **state) {
    CLEANUP(queue_freep) struct queue *queue = open_queue(spool_fd);
    struct taken taken;

    for (uint8_t i = 0; i < 5; i++)
        push(queue, i);
    attempt(queue, OUTCOME_UNAVAILABLE, 3);
    queue_free(queue);

    queue = open_queue(spool_fd);
    for (int i = 0; i < 5; i++) {
        taken = deliver(queue);
        assert_int_equal(taken.number, i);
        assert_int_equal(taken.n_parts_done, i == 0 ? 3 : 0);
    }
    queue_free(queue);
    queue = open_queue(spool_fd);
    assert_int_equal(queue_stats(queue).n_queued, 0);
}

static void what_a_crash_leaves_is_cleared_away(void **state) {
    CLEANUP(buffer_done) struct buffer envelope = encode(7, N_REQUESTS);
    AUTO_CLOSE int fd = must(spool_open_folder(spool_fd, options.name));
    CLEANUP(queue_freep) struct queue *queue = NULL;

    must(spool_write(fd, (struct spool_name){1}, &(struct buffer){"", 0}));
    must(spool_write(fd, (struct spool_name){2, WINDOW_ALL}, &envelope));
    must(spool_write(fd, (struct spool_name){2, WINDOW_KEPT}, &envelope));
    must(file_replace(fd, "notes.txt", 0600, "x", 1));
    close(openat(fd, ".partial", O_CREAT | O_WRONLY | O_CLOEXEC, 0600));

    queue = open_queue(spool_fd);
    assert_int_equal(deliver(queue).number, 7);
    assert_int_equal(deliver(queue).number, -1);
    assert_int_equal(queue_stats(queue).n_dropped[DROP_DAMAGED], 1);
    assert_int_equal(faccessat(fd, ".partial", F_OK, 0), -1);
    assert_int_equal(faccessat(fd, "notes.txt", F_OK, 0), 0);
}

static void a_busy_or_newer_spool_is_refused(void **state) {
    struct error error = {0};

    assert_int_equal(spool_open(folder, &error), -EBUSY);
    assert_contains(error.message, "another agent is using");

    must(file_replace(spool_fd, "version", 0600, "2\n", 2));
    close(TAKE_FD(spool_fd));
    assert_int_equal(spool_open(folder, &error), -EPROTONOSUPPORT);
    assert_contains(error.message, "is version 2, and this flashlamp reads version 1");
}

static void old_windows_expire(void **state) {
    CLEANUP(buffer_done) struct buffer envelope = encode(1, N_REQUESTS);
    AUTO_CLOSE int fd = must(spool_open_folder(spool_fd, options.name));
    CLEANUP(queue_freep) struct queue *queue = NULL;

    options.max_age_ns = 3600 * NS_PER_SEC;
    must(spool_write(fd, (struct spool_name){unix_ns() - 2 * options.max_age_ns}, &envelope));
    queue = open_queue(spool_fd);
    push(queue, 2);
    assert_int_equal(deliver(queue).number, 2);
    assert_int_equal(queue_stats(queue).n_dropped[DROP_EXPIRED], 1);
}

static void too_large_a_window_sheds_and_then_goes(void **state) {
    CLEANUP(queue_freep) struct queue *queue = open_queue(spool_fd);

    push(queue, 1);
    assert_int_equal(attempt(queue, OUTCOME_TOO_LARGE, 0).n_requests, N_REQUESTS);
    assert_int_equal(attempt(queue, OUTCOME_TOO_LARGE, 0).n_requests, N_KEPT);
    assert_int_equal(attempt(queue, OUTCOME_TOO_LARGE, 0).number, 1);
    assert_int_equal(queue_stats(queue).n_dropped[DROP_REFUSED], 1);
}

static void a_broken_server_costs_nothing_and_a_poisonous_window_only_itself(void **state) {
    CLEANUP(queue_freep) struct queue *queue = open_queue(-1);

    push(queue, 1);
    for (int i = 0; i < 50; i++)
        attempt(queue, OUTCOME_FAULT, 0);
    assert_int_equal(queue_stats(queue).n_waiting, 1);

    for (uint8_t i = 2; i < 5; i++) {
        push(queue, i);
        assert_int_equal(deliver(queue).number, i);
        assert_int_equal(attempt(queue, OUTCOME_FAULT, 0).number, 1);
    }
    assert_int_equal(queue_stats(queue).n_waiting, 0);
    assert_int_equal(queue_stats(queue).n_dropped[DROP_REFUSED], 1);
}

static void a_held_window_is_kept_whole_and_lets_the_others_pass(void **state) {
    CLEANUP(queue_freep) struct queue *queue = open_queue(-1);

    push(queue, 1);
    for (uint8_t i = 2; i < 10; i++) {
        assert_int_equal(attempt(queue, OUTCOME_HELD, 0).number, 1);
        assert_false(queue_has_untried(queue));
        push(queue, i);
        assert_int_equal(deliver(queue).number, i);
    }
    assert_true(queue_has_held(queue));
    assert_int_equal(deliver(queue).n_requests, N_REQUESTS);
    assert_false(queue_has_held(queue));
}

/* Returns the requests that the next window reports as undelivered, or -1 if the queue is empty. */
static int attempt_notice(struct queue *queue, enum outcome outcome) {
    CLEANUP(window_freep) struct window *window = NULL;
    struct delivery delivery = {0};
    uint64_t n_requests = 0;

    if (must(queue_take(queue, &delivery)) == 0)
        return -1;
    must(envelope_decode(delivery.envelope.data, delivery.envelope.size, &READ_LIMITS_UPLOAD, &window, NULL,
                         NULL));
    for (size_t i = 0; i < window->n_losses; i++) {
        assert_int_equal(window->losses[i].cause, LOSS_UNDELIVERED);
        n_requests += window->losses[i].n_requests;
    }
    queue_finish(queue, &delivery, outcome);
    buffer_done(&delivery.envelope);
    return (int)n_requests;
}

static void a_loss_is_reported_once_whatever_befalls_its_notice(void **state) {
    CLEANUP(queue_freep) struct queue *queue = NULL;

    options.hears_of_losses = true;
    queue = open_queue(spool_fd);
    push(queue, 1);
    attempt(queue, OUTCOME_REFUSED, 0);
    assert_int_equal(attempt_notice(queue, OUTCOME_DELIVERED), -1);

    push(queue, 2);
    deliver(queue);
    assert_int_equal(attempt_notice(queue, OUTCOME_UNAVAILABLE), N_REQUESTS);
    assert_int_equal(attempt_notice(queue, OUTCOME_REFUSED), N_REQUESTS);
    assert_int_equal(attempt_notice(queue, OUTCOME_DELIVERED), -1);
    assert_int_equal(queue_stats(queue).n_queued, 2);
    assert_balanced(queue);

    for (int i = 0; i < 2; i++) {
        queue_free(queue);
        queue = open_queue(spool_fd);
        assert_int_equal(attempt_notice(queue, OUTCOME_DELIVERED), i == 0 ? N_REQUESTS : -1);
    }
}

static void expired_windows_are_reported(void **state) {
    CLEANUP(queue_freep) struct queue *queue = NULL;

    options.hears_of_losses = true;
    queue = open_queue(-1);
    push(queue, 1);
    push(queue, 2);
    options.max_age_ns = 1;
    queue_set_limits(queue, &options);
    assert_int_equal(attempt_notice(queue, OUTCOME_DELIVERED), 2 * N_REQUESTS);
    assert_int_equal(queue_stats(queue).n_dropped[DROP_EXPIRED], 2);
}

static void a_moved_folder_gives_its_windows_back(void **state) {
    CLEANUP(queue_freep) struct queue *queue = open_queue(spool_fd);

    push(queue, 1);
    assert_int_equal(renameat(spool_fd, options.name, spool_fd, "aside"), 0);
    queue_mend_spool(queue, spool_fd);
    queue_free(queue);
    queue = open_queue(spool_fd);
    assert_int_equal(deliver(queue).number, 1);
}

static void what_waited_in_memory_goes_to_a_mended_spool(void **state) {
    CLEANUP(queue_freep) struct queue *queue = open_queue(spool_fd);

    assert_int_equal(unlinkat(spool_fd, options.name, AT_REMOVEDIR), 0);
    push(queue, 1);
    assert_int_equal(queue_stats(queue).n_spool_errors, 1);
    queue_mend_spool(queue, spool_fd);
    assert_int_equal(queue_stats(queue).memory_bytes, 0);
    queue_free(queue);
    queue = open_queue(spool_fd);
    assert_int_equal(deliver(queue).number, 1);
}

/* Fills a small queue, so that it sheds, and empties it. Returns the windows delivered. */
static int churn(void *envelope) {
    CLEANUP(queue_freep) struct queue *queue = NULL;
    int r = queue_new(&options, spool_fd, &queue);

    if (r < 0)
        return r;
    for (int i = 0; i < 2; i++)
        queue_push(queue, envelope, WINDOW_ALL);
    for (r = 1; r > 0;) {
        struct delivery delivery = {0};

        r = queue_take(queue, &delivery);
        if (r > 0)
            queue_finish(queue, &delivery, OUTCOME_DELIVERED);
        buffer_done(&delivery.envelope);
    }
    assert_balanced(queue);
    return (int)queue_stats(queue).n_delivered;
}

static int churn_loses_nothing(void *envelope) {
    assert_int_equal(churn(envelope), 2);
    return 0;
}

static void faults_are_counted(void **state) {
    CLEANUP(buffer_done) struct buffer envelope = encode(1, 4);

    assert_faults_are_survived(FAULT_WRITE, churn_loses_nothing, &envelope);
    options.max_spool_bytes = 4 * KIB;
    assert_faults_are_survived(FAULT_WRITE, churn, &envelope);
    assert_faults_are_survived(FAULT_ALLOCATION, churn, &envelope);
    options.hears_of_losses = true;
    assert_faults_are_survived(FAULT_WRITE, churn, &envelope);
    assert_faults_are_survived(FAULT_ALLOCATION, churn, &envelope);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(detail_goes_before_aggregates_oldest_first),
        TEST(a_window_larger_than_the_queue_gets_its_chance),
        TEST(the_window_in_flight_is_left_alone),
        TEST(the_spool_keeps_order_and_progress),
        TEST(what_a_crash_leaves_is_cleared_away),
        TEST(a_busy_or_newer_spool_is_refused),
        TEST(old_windows_expire),
        TEST(too_large_a_window_sheds_and_then_goes),
        TEST(a_broken_server_costs_nothing_and_a_poisonous_window_only_itself),
        TEST(a_held_window_is_kept_whole_and_lets_the_others_pass),
        TEST(a_loss_is_reported_once_whatever_befalls_its_notice),
        TEST(expired_windows_are_reported),
        TEST(a_moved_folder_gives_its_windows_back),
        TEST(what_waited_in_memory_goes_to_a_mended_spool),
        TEST(faults_are_counted),
    };

    log_set_level(LOG_LEVEL_ERROR);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
