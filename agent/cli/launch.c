/* SPDX-License-Identifier: MIT */
#include "cli/launch.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/sudo.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNAL_BASE 128

static int run_child(int gate_fd, char **argv, const sigset_t *signal_mask) {
    char go;
    int r;

    if (TEMP_FAILURE_RETRY(read(gate_fd, &go, 1)) != 1)
        return EXIT_FAILURE;
    r = sudo_become_caller();
    if (r < 0)
        return log_error(EXIT_CANNOT_RUN, "cannot become the user that SUDO_UID and SUDO_GID name: %s",
                         strerror(-r));

    sigprocmask(SIG_SETMASK, signal_mask, NULL);
    execvp(argv[0], argv);
    r = errno;
    return log_error(r == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run %s: %s", argv[0],
                     strerror(r));
}

int launch_prepare(struct launch *launch, char **argv, const sigset_t *signal_mask) {
    AUTO_CLOSE int child_fd = -EBADF;
    int fds[2];

    if (pipe2(fds, O_CLOEXEC) < 0)
        return log_error(-errno, "cannot make a pipe: %s", strerror(errno));
    child_fd = fds[0];
    launch->gate_fd = fds[1];

    launch->pid = fork();
    if (launch->pid < 0)
        return log_error(-errno, "cannot start %s: %s", argv[0], strerror(errno));
    if (launch->pid == 0) {
        close(launch->gate_fd);
        _exit(run_child(child_fd, argv, signal_mask));
    }
    return 0;
}

static void expect_script_interpreter(struct capture *capture, const char *path) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    char line[256] = "", *interpreter = line + 2;

    if (fd < 0 || pread(fd, line, sizeof(line) - 1, 0) < 0 || !skip_prefix(line, "#!"))
        return;
    interpreter += strspn(interpreter, " \t");
    interpreter[strcspn(interpreter, " \t\n")] = '\0';
    capture_expect_file(capture, interpreter);
}

/* The file may be PHP, or a script that names it. */
static void expect_program(struct capture *capture, const char *folder, const char *name) {
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s%s%s", folder, folder[0] ? "/" : "", name);
    capture_expect_file(capture, path);
    expect_script_interpreter(capture, path);
}

/* A PHP that is missed here is still found, a few milliseconds into its first run. */
static void expect_interpreters(struct capture *capture, const char *command) {
    const char *variable = getenv("PATH");
    AUTO_FREE char *search_path = strdup(variable ? variable : "");

    if (strchr(command, '/'))
        expect_program(capture, "", command);
    for (char *rest = search_path, *folder; (folder = strsep(&rest, ":"));) {
        expect_program(capture, folder, "php");
        if (!strchr(command, '/') && !streq(command, "php"))
            expect_program(capture, folder, command);
    }
}

int launch_release(struct launch *launch, char **argv, struct capture *capture) {
    AUTO_CLOSE int gate_fd = TAKE_FD(launch->gate_fd);
    int r;

    expect_interpreters(capture, argv[0]);
    r = fd_write_all(gate_fd, "", 1);
    return r < 0 ? log_error(r, "cannot start %s: %s", argv[0], strerror(-r)) : 0;
}

int launch_wait(struct launch *launch) {
    int status = 0;

    if (TEMP_FAILURE_RETRY(waitpid(TAKE_VALUE(launch->pid, 0), &status, 0)) < 0)
        return EXIT_FAILURE;
    return WIFSIGNALED(status) ? EXIT_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}

void launch_done(struct launch *launch) {
    if (launch->gate_fd < 0)
        return;
    close(TAKE_FD(launch->gate_fd));
    if (launch->pid > 0)
        launch_wait(launch);
}
