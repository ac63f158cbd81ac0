/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#pragma once

/* Telling which of a request's headers and variables we want. Of the others, nothing is passed on. */

#include "excerpt.h"

#define MAX_HEAD_STEPS 1024
#define IGNORE_CASE 0xdfdfdfdfdfdfdfdfULL

enum name_form {
    NAME_HEADER,     /* X-Request-Id */
    NAME_VARIABLE,   /* HTTP_X_REQUEST_ID */
    NAME_ASSIGNMENT, /* HTTP_X_REQUEST_ID=value */
};

struct head {
    __u64 environment_start; /* set by the caller */
    __u64 environment_end;

    __u64 values[N_FIELDS];      /* where each field's C string is; 0 if absent */
    __u32 value_bytes[N_FIELDS]; /* with its NUL, where the server tells; else 0 */
    __u64 cursor;
    __u64 end;
    __u32 field;
    __u32 n_links;
    __u32 form;
    __u32 is_mid_string;
    __u32 text_bytes;
    __u64 fingerprint;
    __u64 name[PATTERN_BYTES / 8];
    __u64 block[132]; /* FastCGI's table, or one string of the environment */
    struct excerpt entries;
    struct excerpt strings;
    struct request_begin_event out;
};

/* Is the string at `address` the name of this field? */
SUBPROGRAM int head_name_matches(struct head *head, __u32 field, __u32 form, __u64 address) {
    if (!head || field >= N_FIELDS)
        return false;

    const struct pattern *pattern =
        form == NAME_HEADER ? &settings.fields[field].header : &settings.fields[field].variable;
    __u64 size = at_most(pattern->size, PATTERN_BYTES - 1), difference = 0;
    const char *name = excerpt_at(&head->strings, address, size + 1);

    _Static_assert(PATTERN_BYTES <= EXCERPT_SLACK_BYTES, "names are compared in whole words");
    if (!name && target_read(head->name, size + 1, address) == 0)
        name = (const char *)head->name;
    if (size == 0 || !name || name[size] != (form == NAME_ASSIGNMENT ? '=' : '\0'))
        return false;

    for (__u64 i = 0; i < PATTERN_BYTES && i < size; i += 8)
        difference |= first_bytes(U64_AT(name, i) ^ U64_AT(pattern->words, i), size - i);
    return (difference & IGNORE_CASE) == 0;
}

/* Takes note of `value` if the name, whose first four bytes are `start`, is one that we want. An assignment
 * holds its own value. */
SUBPROGRAM int head_offer(struct head *head, __u64 name, __u32 start, __u64 value) {
    if (!head)
        return 0;

    for (__u32 field = 0; field < N_FIELDS; field++) {
        const struct field_names *names = &settings.fields[field];
        __u32 wanted = head->form == NAME_HEADER ? names->header.words[0] : names->variable.words[0];

        if (((start ^ wanted) & (__u32)IGNORE_CASE) == 0 &&
            head_name_matches(head, field, head->form, name)) {
            head->values[field] = head->form == NAME_ASSIGNMENT ? name + names->variable.size + 1 : value;
            break;
        }
    }
    return 0;
}
