/* SPDX-License-Identifier: MIT */
/* A spool as a crash or a bad disk might leave it. The input is a file's name, a newline and its content; a
 * sound window joins it in a queue too small for both, and the queue is emptied. */

#include <assert.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/file.h"
#include "export/queue.h"
#include "export/spool.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct destination_options options = {.name = "fuzz", .max_spool_bytes = 1};
static char folder[] = "/tmp/flashlamp-fuzz-XXXXXX";
static struct buffer sound_envelope;
static int spool_fd = -EBADF, folder_fd;

static void remove_spool(void) {
    AUTO_CLOSE int fd = open(folder, O_DIRECTORY | O_CLOEXEC);

    (void)unlinkat(fd, "spool/fuzz", AT_REMOVEDIR);
    (void)unlinkat(fd, "spool/version", 0);
    (void)unlinkat(fd, "spool", AT_REMOVEDIR);
    (void)rmdir(folder);
}

static void set_up(void) {
    CLEANUP(window_freep) struct window *window = NULL;

    if (!mkdtemp(folder) || atexit(remove_spool) != 0 || window_new(&window) < 0 ||
        envelope_encode(window, NULL, &sound_envelope) < 0)
        abort();
    spool_fd = spool_open(folder, NULL);
    folder_fd = spool_open_folder(spool_fd, options.name);
    assert(folder_fd >= 0);
}

static void empty_queue(void) {
    CLEANUP(queue_freep) struct queue *queue = NULL;
    struct queue_stats stats;

    if (queue_new(&options, spool_fd, &queue) < 0)
        abort();
    queue_push(queue, &sound_envelope, WINDOW_ALL);
    for (int r = 1; r > 0;) {
        struct delivery delivery = {0};

        r = queue_take(queue, &delivery);
        if (r > 0)
            queue_finish(queue, &delivery, OUTCOME_DELIVERED);
        buffer_done(&delivery.envelope);
    }

    stats = queue_stats(queue);
    assert(stats.n_delivered > 0 && stats.n_waiting == 0 && stats.spool_bytes == 0);
    assert(stats.n_queued == stats.n_delivered + stats.n_dropped[DROP_FULL] + stats.n_dropped[DROP_DAMAGED]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const uint8_t *newline = memchr(data, '\n', MIN(size, NAME_MAX));
    char name[NAME_MAX + 1];

    if (spool_fd < 0)
        set_up();
    if (!newline)
        return 0;
    *(char *)mempcpy(name, data, (size_t)(newline - data)) = '\0';
    if (strchr(name, '/') ||
        file_replace(folder_fd, name, 0600, newline + 1, size - (size_t)(newline + 1 - data)) < 0)
        return 0;
    empty_queue();
    (void)unlinkat(folder_fd, name, 0);
    return 0;
}
