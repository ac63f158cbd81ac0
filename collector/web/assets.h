/* SPDX-License-Identifier: MIT */
#pragma once

/* The files of the web page, bundled at build time. They hold no data, so they need no token. */

#include <stddef.h>

struct web_asset {
    const char *name; /* relative to the page's root: "index.html", "assets/app.js" */
    const char *data; /* followed by a NUL */
    size_t size;

    /* The values of the response headers. */
    const char *media_type;
    const char *cache_control;
    const char *content_security_policy;
};

/* NULL if there is no such file. */
const struct web_asset *web_asset_find(const char *name);
