/* SPDX-License-Identifier: MIT */
#pragma once

/* Acting for the user who called sudo. Unless we are root by way of sudo, these do nothing. */

/* Takes that user's IDs, groups and home, for good. */
int sudo_become_caller(void);

/* Makes a file that user's, so that they can move and delete it. */
int sudo_give_to_caller(int fd);
