/* SPDX-License-Identifier: MIT */
#pragma once

#include "base/cleanup.h"

/* A new temporary folder; removing it frees the path. */
char *scratch_folder_new(void);
void scratch_folder_remove(char *path);
DEFINE_CLEANUP(char *, scratch_folder_remove)
