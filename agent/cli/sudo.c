/* SPDX-License-Identifier: MIT */
#include "cli/sudo.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/parse.h"

/* Returns 1, or 0 if there is no caller. */
static int find_caller(uid_t *ret_uid, gid_t *ret_gid) {
    const char *uid_text = getenv("SUDO_UID"), *gid_text = getenv("SUDO_GID");
    uint64_t uid, gid;

    if (geteuid() != 0 || !uid_text || !gid_text)
        return 0;
    if (parse_u64(uid_text, 0, UINT32_MAX - 1, &uid) < 0 || parse_u64(gid_text, 0, UINT32_MAX - 1, &gid) < 0)
        return -EINVAL;
    *ret_uid = (uid_t)uid;
    *ret_gid = (gid_t)gid;
    return 1;
}

int sudo_become_caller(void) {
    const struct passwd *user;
    uid_t uid;
    gid_t gid;
    int r = find_caller(&uid, &gid);

    if (r <= 0)
        return r;

    user = getpwuid(uid);
    if (user && (setenv("HOME", user->pw_dir, true) < 0 || setenv("USER", user->pw_name, true) < 0 ||
                 setenv("LOGNAME", user->pw_name, true) < 0))
        return -errno;
    if ((user ? initgroups(user->pw_name, gid) : setgroups(0, NULL)) < 0 || setgid(gid) < 0 ||
        setuid(uid) < 0)
        return -errno;
    return 0;
}

int sudo_give_to_caller(int fd) {
    uid_t uid;
    gid_t gid;
    int r = find_caller(&uid, &gid);

    if (r <= 0)
        return r;
    return fchown(fd, uid, gid) < 0 ? -errno : 0;
}
