/* SPDX-License-Identifier: MIT */
#include "scratch_folder.h"

#include <ftw.h>

#include "unit.h"

char *scratch_folder_new(void) {
    char *path = strdup("/tmp/flashlamp-test-XXXXXX");

    assert_non_null(mkdtemp(path));
    return path;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *position) {
    return remove(path);
}

void scratch_folder_remove(char *path) {
    assert_int_equal(nftw(path, remove_one, 8, FTW_DEPTH | FTW_PHYS), 0);
    free(path);
}
