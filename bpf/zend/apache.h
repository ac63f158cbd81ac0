/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#pragma once

/* A request as Apache's mod_php has it. */

#include "fields.h"

/* sapi/apache2handler/php_apache.h; Apache 2.4's httpd.h and apr_tables.h */
#define APACHE_CONTEXT_REQUEST 8
#define APACHE_REQUEST_PREV 32
#define APACHE_REQUEST_MAIN 40
#define APACHE_REQUEST_HOSTNAME 80
#define APACHE_REQUEST_STATUS 104
#define APACHE_REQUEST_HEADERS_IN 232
#define APACHE_REQUEST_SUBPROCESS_ENV 256
#define APACHE_REQUEST_UNPARSED_URI 328
#define APACHE_REQUEST_FILENAME 344
#define APACHE_MAX_REDIRECTS 10
#define APR_TABLE_COUNT 12
#define APR_TABLE_ENTRIES 24
#define APR_ENTRY_KEY 0
#define APR_ENTRY_VALUE 8
#define APR_ENTRY_CHECKSUM 16 /* the key's first four bytes, in upper case and big-endian */
#define APR_ENTRY_BYTES 24

static long head_apr_step(__u32 index, struct head **context) {
    struct head *head = *context;
    __u64 address = head->cursor + (__u64)index * APR_ENTRY_BYTES;
    const void *entry =
        excerpt_fetch(&head->entries, address, APR_ENTRY_BYTES, head->end - address - APR_ENTRY_BYTES);

    if (!entry)
        return STEP_DONE;
    head_offer(head, U64_AT(entry, APR_ENTRY_KEY), __builtin_bswap32(U32_AT(entry, APR_ENTRY_CHECKSUM)),
               U64_AT(entry, APR_ENTRY_VALUE));
    return STEP_AGAIN;
}

SUBPROGRAM int head_find_apr_table(struct head *head, __u64 table, __u32 form) {
    __u64 header[APR_TABLE_ENTRIES / 8 + 1] = {0}, n_entries;

    if (!head || target_read(header, sizeof(header), table) < 0)
        return -1;
    n_entries = at_most(U32_AT(header, APR_TABLE_COUNT), MAX_HEAD_STEPS);
    head->form = form;
    head->cursor = U64_AT(header, APR_TABLE_ENTRIES);
    head->end = head->cursor + n_entries * APR_ENTRY_BYTES;
    repeat(n_entries, head_apr_step, head);
    return 0;
}

/* The far end of a chain of request_recs. */
SUBPROGRAM __u64 apache_follow(__u64 request, __u64 link_offset) {
    for (int i = 0; i < APACHE_MAX_REDIRECTS; i++) {
        __u64 next = read_u64(request + link_offset);

        if (!next)
            break;
        request = next;
    }
    return request;
}

INLINE int head_find_apache(struct head *head, __u64 context) {
    __u64 request = apache_follow(read_u64(context + APACHE_CONTEXT_REQUEST), APACHE_REQUEST_MAIN);

    if (!request)
        return -1;
    head_find_apr_table(head, read_u64(request + APACHE_REQUEST_SUBPROCESS_ENV), NAME_VARIABLE);
    head_find_apr_table(head, read_u64(request + APACHE_REQUEST_HEADERS_IN), NAME_HEADER);
    head->values[FIELD_SERVER_NAME] = read_u64(request + APACHE_REQUEST_HOSTNAME);
    head->values[FIELD_SCRIPT] = read_u64(request + APACHE_REQUEST_FILENAME);

    /* The URL that the client asked for, before any rewrite. */
    head->values[FIELD_URI] =
        read_u64(apache_follow(request, APACHE_REQUEST_PREV) + APACHE_REQUEST_UNPARSED_URI);

    /* The server adds this to the table later, and the fingerprint must not change. */
    head->values[FIELD_PEER_PORT] = 0;
    return 0;
}
