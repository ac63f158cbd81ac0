/* SPDX-License-Identifier: MIT */
/* Deliveries when memory or the disk gives out: each is to be tried again, and none leaks. */

#include <arpa/inet.h>

#include "export/destination.h"
#include "support/faults.h"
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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_folder_is_whole_after_a_retry),
        cmocka_unit_test(a_push_names_its_failure),
    };

    return cmocka_run_group_tests(tests, set_up, tear_down);
}
