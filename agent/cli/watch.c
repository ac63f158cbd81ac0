/* SPDX-License-Identifier: MIT */
#include "cli/watch.h"

#include <poll.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "base/log.h"

int watch_catch_signals(struct watch *watch) {
    struct sigaction on_hangup;
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    if (sigaction(SIGHUP, NULL, &on_hangup) == 0 && on_hangup.sa_handler != SIG_IGN) /* not under nohup */
        sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, &watch->original_mask);

    watch->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    return watch->signal_fd < 0 ? log_error(-errno, "cannot catch signals: %s", strerror(errno)) : 0;
}

int watch_start(struct watch *watch, struct capture_options options) {
    struct error error = {0};
    int r = labeller_new(&watch->labeller);

    /* If there is no such process, the capture says so. */
    if (options.pid)
        watch->pidfd = pidfd_open(options.pid, 0);

    options.labeller = watch->labeller;
    if (r >= 0)
        r = capture_new(&options, &watch->capture, &error);
    return r < 0 ? log_error(r, "%s", error_message(&error, r)) : 0;
}

static bool take_signal(struct watch *watch) {
    struct signalfd_siginfo info;

    if (read(watch->signal_fd, &info, sizeof(info)) != sizeof(info))
        return false;
    watch->signal.number = (int)info.ssi_signo;
    watch->signal.is_from_terminal = info.ssi_code == SI_KERNEL;
    return true;
}

int watch_run(struct watch *watch, uint64_t deadline_ns, int input_fd) {
    enum {
        EVENTS,
        SIGNALS,
        PROCESS,
        INPUT
    };

    for (;;) {
        struct pollfd fds[] = {
            [EVENTS] = {capture_fd(watch->capture), POLLIN},
            [SIGNALS] = {watch->signal_fd, POLLIN},
            [PROCESS] = {watch->pidfd, POLLIN},
            [INPUT] = {input_fd, POLLIN},
        };
        int r = poll(fds, ARRAY_SIZE(fds), timeout_until_ms(deadline_ns)) < 0 ? -errno : 0;
        bool was_interrupted = r == -EINTR; /* as by a terminal that changed its size */

        if (r >= 0 || was_interrupted)
            r = capture_process(watch->capture);
        if (r < 0)
            return log_error(r, "cannot read the kernel's events: %s", strerror(-r));

        if (fds[SIGNALS].revents && take_signal(watch))
            return WATCH_SIGNAL;
        if (fds[PROCESS].revents) {
            close(TAKE_FD(watch->pidfd));
            return WATCH_EXITED;
        }
        if (fds[INPUT].revents & (POLLHUP | POLLERR | POLLNVAL)) {
            watch->signal.number = SIGHUP;
            return WATCH_SIGNAL;
        }
        if (fds[INPUT].revents || (was_interrupted && input_fd >= 0))
            return WATCH_INPUT;
        if (monotonic_ns() >= deadline_ns)
            return WATCH_DEADLINE;
        if (capture_window_is_due(watch->capture))
            return WATCH_WINDOW_DUE;
    }
}

void watch_done(struct watch *watch) {
    capture_freep(&watch->capture);
    labeller_freep(&watch->labeller);
    closep(&watch->pidfd);
    closep(&watch->signal_fd);
}

void watch_explain_absence(pid_t pid) {
    char where[64] = "on this host";

    if (pid)
        snprintf(where, sizeof(where), "in process %d or its descendants", pid);
    log_warning(
        "found no PHP %s: looked for an executable or library that defines executor_globals, whatever its name; 'flashlamp check' lists what is running",
        where);
}
