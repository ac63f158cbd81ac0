/* SPDX-License-Identifier: MIT */
#pragma once

/* INI files from a table. Names of sections and keys ignore letter case, and '-' equals '_'. A value may be
 * quoted; outside quotes, a ';' or '#' after a space starts a comment. Messages never repeat a value, which
 * might be a secret in the wrong place. */

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define CONFIG_MAX_BYTES MIB
#define CONFIG_MAX_LINE_BYTES 4096

struct config_key {
    const char *name; /* NULL ends a table */

    /* As in struct flag, so that one parser serves both. `value` lasts until config_done(). */
    int (*parse)(const char *value, void *field, struct error *error);
    size_t offset;   /* from the section's target */
    bool repeatable; /* otherwise a second assignment is a mistake */
};

struct config_section {
    const char *name;              /* NULL ends a table */
    const struct config_key *keys; /* may be NULL */
    size_t offset;                 /* of the section's target, from the settings */

    /* If set, takes the keys that are not in the table, as they were written. */
    int (*parse_other)(const char *key, const char *value, void *target, struct error *error);

    /* If set, the section may carry a name, as in [pyroscope staging], and this turns the target at `offset`
     * into that instance's own. `name` is "" if there is none; otherwise it is lower-case letters, digits,
     * '_', '-' and '.', and lasts until config_done(). The same header may come twice. */
    int (*open)(const struct config_section *section, const char *name, void **target, struct error *error);

    const struct config_key *more_keys; /* a second table, for keys that several sections share */
};

/* Owns the strings that parsers were given. A zeroed one is empty. */
struct config {
    char **strings;
    size_t n_strings;
    size_t capacity;
};

void config_done(struct config *config);

/* Stops at the first mistake, with "PATH:LINE: cause" in `error`. -ENOENT only if the file is missing. */
int config_load(struct config *config, const char *path, const struct config_section *sections,
                void *settings, struct error *error);

/* The same for text in memory; `path` is for messages. */
int config_parse(struct config *config, const char *path, const char *text, size_t size,
                 const struct config_section *sections, void *settings, struct error *error);

/* Parsers for keys; flag_string() and any other parser of a flag will do as well. */
int config_string(const char *value, void *field, struct error *error);   /* const char *; NULL if empty */
int config_bool(const char *value, void *field, struct error *error);     /* bool: yes, no, on, off... */
int config_unsigned(const char *value, void *field, struct error *error); /* unsigned */
int config_duration(const char *value, void *field, struct error *error); /* uint64_t ns: 500ms, 10s, 30d */
int config_period(const char *value, void *field, struct error *error);   /* the same, but at least 1ms */
int config_size(const char *value, void *field, struct error *error);     /* uint64_t bytes: 512K, 64M, 2G */

/* const char *: a path, if it can be read now. */
int config_readable_file(const char *value, void *field, struct error *error);
