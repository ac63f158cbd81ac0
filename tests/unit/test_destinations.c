/* SPDX-License-Identifier: MIT */
/* Deliveries when memory or the disk gives out: each is tried again, after a pause, and none leaks. */

#include <arpa/inet.h>
#include <limits.h>

#include "base/clock.h"
#include "export/sender.h"
#include "support/faults.h"
#include "support/scratch_folder.h"
#include "support/traffic.h"
#include "support/unit.h"

static struct destination_list list;
static struct window *window;

static int set_up(void **state) {
    window = traffic_window(3, 1, 0);
    return 0;
}

static int tear_down(void **state) {
    destination_list_done(&list);
    window_free(window);
    return 0;
}

static struct destination_options *configure(const struct destination_kind *kind, const char *location) {
    struct destination_options *options;

    must(destination_list_get(&list, kind, "", &options, NULL));
    options->location = location;
    return options;
}

static enum outcome attempt(const struct destination_options *options, struct delivery *delivery) {
    void *state = NULL;
    enum outcome outcome = options->kind->deliver(options, &state, delivery);

    if (state)
        options->kind->free_state(state);
    return outcome;
}

static size_t count_files(const char *path) {
    AUTO_CLOSEDIR DIR *dir = opendir(path);
    size_t n = 0;

    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        n += entry->d_type == DT_REG;
    return n;
}

static int save_to_folder(void *context) {
    struct destination_options *options = context;
    struct delivery delivery = {.window = window, .cancel_fd = -1};
    CLEANUP(scratch_folder_removep) char *folder = NULL;
    enum outcome outcome;

    faults_pause();
    options->location = folder = scratch_folder_new();
    faults_resume();
    outcome = attempt(options, &delivery);
    faults_pause();

    assert_int_equal(outcome, fault_was_met() ? OUTCOME_UNAVAILABLE : OUTCOME_DELIVERED);
    assert_int_equal(attempt(options, &delivery), OUTCOME_DELIVERED);
    assert_int_equal(count_files(folder), 2);
    faults_resume();
    return 0;
}

static void a_folder_is_whole_after_a_retry(void **state) {
    struct destination_options *options = configure(&folder_kind, NULL);

    assert_faults_are_survived(FAULT_WRITE, save_to_folder, options);
    assert_faults_are_survived(FAULT_ALLOCATION, save_to_folder, options);
}

static int fail_to_push(void *options) {
    struct delivery delivery = {.window = window, .cancel_fd = -1};

    assert_int_equal(attempt(options, &delivery), OUTCOME_UNAVAILABLE);
    assert_int_equal(delivery.n_parts_done, 0);
    assert_contains(delivery.error.message, fault_was_met() ? "memory" : "connect");
    return 0;
}

static void a_push_names_its_failure(void **state) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0); /* holds a port that refuses */
    char url[32];

    assert_int_equal(bind(fd, (struct sockaddr *)&address, sizeof(address)), 0);
    assert_int_equal(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}), 0);
    snprintf(url, sizeof(url), "http://127.0.0.1:%u", ntohs(address.sin_port));
    assert_faults_are_survived(FAULT_ALLOCATION, fail_to_push, configure(&pyroscope_kind, url));
}

/* A fair draw leaves a tenth of the range empty once in 10^44 runs. */
static void assert_delays_fill(unsigned n_earlier_failures, uint64_t at_least_ms, uint64_t from_ms,
                               uint64_t to_ms) {
    uint64_t from_ns = from_ms * NS_PER_MS, to_ns = to_ms * NS_PER_MS;
    unsigned n_in_tenth[10] = {0};

    for (int i = 0; i < 1000; i++) {
        uint64_t delay_ns = retry_delay_ns(n_earlier_failures, at_least_ms * NS_PER_MS);

        assert_in_range(delay_ns, from_ns, to_ns - 1);
        n_in_tenth[(delay_ns - from_ns) * 10 / (to_ns - from_ns)]++;
    }
    for (size_t i = 0; i < ARRAY_SIZE(n_in_tenth); i++)
        assert_true(n_in_tenth[i] > 0);
}

static void retries_are_spread_over_a_delay_that_doubles(void **state) {
    assert_delays_fill(0, 0, 250, 500);
    assert_delays_fill(1, 0, 500, 1000);
    assert_delays_fill(6, 0, 16000, 32000);
    assert_delays_fill(7, 0, 30000, 60000);
    assert_delays_fill(UINT_MAX, 0, 30000, 60000);

    /* A fleet that was told the same Retry-After does not come back in step either. */
    assert_delays_fill(0, 2000, 2000, 2250);
    assert_delays_fill(7, 2000, 30000, 60000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_folder_is_whole_after_a_retry),
        cmocka_unit_test(a_push_names_its_failure),
        cmocka_unit_test(retries_are_spread_over_a_delay_that_doubles),
    };

    return cmocka_run_group_tests(tests, set_up, tear_down);
}
