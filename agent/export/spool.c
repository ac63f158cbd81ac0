/* SPDX-License-Identifier: MIT */
#include "export/spool.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/parse.h"
#include "base/text.h"
#include "export/destination.h"

#define VERSION_FILE "version"
#define NOTICE_FILE "losses"
#define SUFFIX ".envelope"
#define MAX_ENVELOPE_BYTES (64 * MIB)

_Static_assert(ENVELOPE_VERSION == 1,
               "raise SPOOL_VERSION too, or an older agent drops new envelopes as damaged");

struct file_name {
    char text[64];
};

static struct file_name format_name(struct spool_name name) {
    struct file_name file;

    snprintf(file.text, sizeof(file.text), "%020" PRIu64 ".%s.%" PRIu32 SUFFIX, name.queued_unix_ns,
             detail_name(name.detail), name.n_parts_done);
    return file;
}

static bool parse_name(const char *text, struct spool_name *ret) {
    char queued[21], detail[11], parts[11];
    uint64_t n_parts;

    if (sscanf(text, "%20[0-9].%10[a-z].%10[0-9]", queued, detail, parts) != 3 ||
        parse_u64(queued, 0, INT64_MAX, &ret->queued_unix_ns) < 0 ||
        config_detail(detail, &ret->detail, NULL) < 0 || parse_u64(parts, 0, UINT32_MAX, &n_parts) < 0)
        return false;
    ret->n_parts_done = (uint32_t)n_parts;
    return streq(format_name(*ret).text, text);
}

static int make_folder(int parent_fd, const char *path, int flags) {
    int fd;

    if (mkdirat(parent_fd, path, 0700) < 0 && errno != EEXIST)
        return -errno;
    fd = openat(parent_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags);
    return fd < 0 ? -errno : fd;
}

static int check_version(int spool_fd, const char *state_dir, struct error *error) {
    CLEANUP(buffer_done) struct buffer text = {0};
    int r = file_read_all(spool_fd, VERSION_FILE, 32, &text);
    uint64_t version;

    /* Nothing is synced, so a power cut can leave the file empty. */
    if (r == -ENOENT || (r >= 0 && text.size == 0)) {
        r = buffer_printf(&text, "%d\n", SPOOL_VERSION);
        if (r >= 0)
            r = file_replace(spool_fd, VERSION_FILE, 0600, text.data, text.size);
    }
    if (r < 0)
        return error_set(error, r, "cannot use %s/spool/" VERSION_FILE ": %s", state_dir, strerror(-r));

    text.data[strcspn(text.data, "\r\n")] = '\0';
    if (parse_u64(text.data, 1, UINT32_MAX, &version) < 0)
        return error_set(error, -EBADMSG, "%s/spool/" VERSION_FILE " is damaged; delete that file",
                         state_dir);
    if (version > SPOOL_VERSION)
        return error_set(error, -EPROTONOSUPPORT,
                         "%s/spool is version %" PRIu64 ", and this flashlamp reads version %d; "
                         "upgrade flashlamp, or delete that folder",
                         state_dir, version, SPOOL_VERSION);
    return 0;
}

int spool_open(const char *state_dir, struct error *error) {
    AUTO_CLOSE int state_fd = make_folder(AT_FDCWD, state_dir, 0);
    AUTO_CLOSE int fd = state_fd < 0 ? state_fd : make_folder(state_fd, "spool", O_NOFOLLOW);
    int r;

    if (fd < 0)
        return error_set(error, fd, "cannot use the state folder %s: %s", state_dir, strerror(-fd));
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return error_set(error, -EBUSY, "another agent is using %s; stop it, or choose another --state-dir",
                         state_dir);
    r = check_version(fd, state_dir, error);
    return r < 0 ? r : TAKE_FD(fd);
}

bool spool_is_in_place(int spool_fd, const char *state_dir) {
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/spool", state_dir);
    return file_is_at(spool_fd, AT_FDCWD, path);
}

int spool_open_folder(int spool_fd, const char *destination) {
    return make_folder(spool_fd, destination, O_NOFOLLOW);
}

int spool_scan(int folder_fd, int (*found)(void *context, struct spool_name name, size_t size),
               void *context) {
    AUTO_CLOSE int fd = openat(folder_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSEDIR DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    int r = 0;

    if (!dir)
        return -errno;
    (void)TAKE_FD(fd);
    (void)unlinkat(folder_fd, FILE_PARTIAL_NAME, 0);

    for (const struct dirent *entry; r >= 0 && (entry = readdir(dir));) {
        struct spool_name name;
        struct stat status;

        if (parse_name(entry->d_name, &name) &&
            fstatat(folder_fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode))
            r = found(context, name, (size_t)status.st_size);
    }
    return r;
}

int spool_write(int folder_fd, struct spool_name name, const struct buffer *envelope) {
    struct file_name file = format_name(name);

    return file_replace(folder_fd, file.text, 0600, envelope->data, envelope->size);
}

int spool_read(int folder_fd, struct spool_name name, struct buffer *out) {
    struct file_name file = format_name(name);

    return file_read_all(folder_fd, file.text, MAX_ENVELOPE_BYTES, out);
}

int spool_rename(int folder_fd, struct spool_name from, struct spool_name to) {
    struct file_name old_file = format_name(from), new_file = format_name(to);

    return renameat(folder_fd, old_file.text, folder_fd, new_file.text) < 0 ? -errno : 0;
}

void spool_remove(int folder_fd, struct spool_name name) {
    struct file_name file = format_name(name);

    (void)unlinkat(folder_fd, file.text, 0);
}

bool spool_move(int from_fd, int to_fd, struct spool_name name) {
    struct file_name file = format_name(name);

    return renameat(from_fd, file.text, to_fd, file.text) == 0 || faccessat(to_fd, file.text, F_OK, 0) == 0;
}

int spool_write_notice(int folder_fd, const struct buffer *envelope) {
    return file_replace(folder_fd, NOTICE_FILE, 0600, envelope->data, envelope->size);
}

int spool_read_notice(int folder_fd, struct buffer *out) {
    return file_read_all(folder_fd, NOTICE_FILE, MAX_ENVELOPE_BYTES, out);
}

void spool_remove_notice(int folder_fd) {
    (void)unlinkat(folder_fd, NOTICE_FILE, 0);
}
