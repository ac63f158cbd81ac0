/* SPDX-License-Identifier: MIT */
#include "capture/fields.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define VARIABLE_PREFIX "HTTP_"
#define MAX_HEADER_NAME_BYTES (PATTERN_BYTES - sizeof(VARIABLE_PREFIX))

/* The limits, with their NULs, add up to less than MAX_HEAD_BYTES. */
static const struct {
    const char *header;
    const char *variable; /* where it is not made from the header's name */
    unsigned max_bytes;
} known_fields[N_FIELDS] = {
    [FIELD_REQUEST_ID] = {"X-Request-Id", NULL, 257},
    [FIELD_UNIQUE_ID] = {NULL, "UNIQUE_ID", 257},
    [FIELD_TRACEPARENT] = {"traceparent", NULL, 56},
    [FIELD_DEBUG] = {NULL, NULL, 512},
    [FIELD_HOST] = {"Host", NULL, 256},
    [FIELD_SERVER_NAME] = {NULL, "SERVER_NAME", 256},
    [FIELD_METHOD] = {NULL, "REQUEST_METHOD", 32},
    [FIELD_URI] = {NULL, "REQUEST_URI", MAX_FIELD_BYTES},
    [FIELD_SCRIPT] = {NULL, "SCRIPT_FILENAME", MAX_FIELD_BYTES},
    [FIELD_PEER_PORT] = {NULL, "REMOTE_PORT", 8},
};

static struct pattern pattern_of(const char *name) {
    struct pattern pattern = {.size = name ? (__u32)strlen(name) : 0};
    __u32 n = pattern.size;

    if (n == 0)
        return pattern;
    memcpy(pattern.words, name, n);

    /* FCGI_HASH_FUNC in main/fastcgi.h. Every variable's name is long enough for it. */
    if (n > 3)
        pattern.fastcgi_hash =
            ((__u32)name[3] << 2) + ((__u32)name[n - 2] << 4) + ((__u32)name[n - 1] << 2) + n;
    return pattern;
}

static struct pattern variable_pattern_of(const char *header) {
    char name[PATTERN_BYTES];

    if (!header)
        return pattern_of(NULL);
    snprintf(name, sizeof(name), VARIABLE_PREFIX "%s", header);
    for (char *c = name; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    return pattern_of(name);
}

static bool is_header_name(const char *name) {
    size_t size = strlen(name);

    for (size_t i = 0; i < size; i++)
        if (!isalnum((unsigned char)name[i]) && name[i] != '-')
            return false;
    return size >= 3 && size <= MAX_HEADER_NAME_BYTES;
}

int fields_configure(struct kernel_settings *settings, const char *debug_header, struct error *error) {
    if (debug_header && !is_header_name(debug_header))
        return error_set(
            error, -EINVAL,
            "the debug header '%s' is not a header's name: use 3 to %zu letters, digits and dashes",
            debug_header, MAX_HEADER_NAME_BYTES);

    for (enum field field = 0; field < N_FIELDS; field++) {
        const char *header = field == FIELD_DEBUG ? debug_header : known_fields[field].header;
        const char *variable = known_fields[field].variable;

        settings->fields[field] = (struct field_names){
            .variable = variable ? pattern_of(variable) : variable_pattern_of(header),
            .header = pattern_of(header),
            .max_bytes = known_fields[field].max_bytes,
        };
    }
    return 0;
}

int fields_split(const struct request_begin_event *event, size_t size, const char *ret[static N_FIELDS]) {
    const char *cursor = event->text, *end = (const char *)event + size;

    for (enum field field = 0; field < N_FIELDS; field++) {
        const char *nul = cursor < end ? memchr(cursor, '\0', (size_t)(end - cursor)) : NULL;

        if (!nul)
            return -EBADMSG;
        ret[field] = cursor;
        cursor = nul + 1;
    }
    return 0;
}

/* W3C Trace Context: VERSION-TRACE-PARENT-FLAGS in lower-case hex; an ID of zeroes is invalid. */
static const char *trace_id_of(const char *traceparent, char scratch[static TRACE_ID_BYTES + 1]) {
    static const char hex[] = "0123456789abcdef";
    const char *id = traceparent + 3;

    if (strspn(traceparent, hex) != 2 || traceparent[2] != '-' || strspn(id, hex) != TRACE_ID_BYTES ||
        id[TRACE_ID_BYTES] != '-' || strspn(id, "0") == TRACE_ID_BYTES)
        return NULL;
    memcpy(scratch, id, TRACE_ID_BYTES);
    scratch[TRACE_ID_BYTES] = '\0';
    return scratch;
}

const char *fields_request_id(const char *const fields[static N_FIELDS],
                              char scratch[static TRACE_ID_BYTES + 1]) {
    if (fields[FIELD_REQUEST_ID][0])
        return fields[FIELD_REQUEST_ID];
    if (fields[FIELD_UNIQUE_ID][0])
        return fields[FIELD_UNIQUE_ID];
    return trace_id_of(fields[FIELD_TRACEPARENT], scratch);
}
