/* SPDX-License-Identifier: MIT */
#pragma once

/* Finds text in paths as a person reads them: percent-decoded, and whatever the letter case. */

#include <locale.h>
#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"

/* Zero it. It then matches every path. */
struct path_search {
    char *text;
    locale_t locale;
    struct buffer wanted; /* of wchar_t, as is `folded` */

    struct buffer decoded; /* these are for the path in hand */
    struct buffer escaped;
    struct buffer folded;
};

/* Spaces around `text` do not count. */
int path_search_start(struct path_search *search, const char *text, struct error *error);
void path_search_done(struct path_search *search);

/* 1 if the path has the text, else 0. */
int path_search_matches(struct path_search *search, const char *path);
