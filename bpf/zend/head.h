/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#pragma once

/* Reads a request's ID, method, URL and script from wherever its server keeps them. $_SERVER is no use:
 * PHP builds it only on demand. Of all other headers, only names are looked at. */

#include "engine.h"

/* main/fastcgi.c: fcgi_request and fcgi_hash_bucket */
#define FASTCGI_HAS_ENV 8288
#define FASTCGI_TABLE 8296
#define FASTCGI_TABLE_SLOTS 128
#define FASTCGI_BUCKET_HASH 0
#define FASTCGI_BUCKET_NAME_SIZE 4
#define FASTCGI_BUCKET_NAME 8
#define FASTCGI_BUCKET_VALUE 24
#define FASTCGI_BUCKET_NEXT 32
#define CGI_CONTEXT_PLAIN 1 /* sapi/cgi/cgi_main.c: SG(server_context) when not speaking FastCGI */

/* sapi/apache2handler/php_apache.h; Apache 2.4's httpd.h and apr_tables.h */
#define APACHE_CONTEXT_REQUEST 8
#define APACHE_REQUEST_PREV 32
#define APACHE_REQUEST_MAIN 40
#define APACHE_REQUEST_HOSTNAME 80
#define APACHE_REQUEST_HEADERS_IN 232
#define APACHE_REQUEST_SUBPROCESS_ENV 256
#define APACHE_REQUEST_UNPARSED_URI 328
#define APACHE_REQUEST_FILENAME 344
#define APACHE_MAX_REDIRECTS 10
#define APR_TABLE_COUNT 12
#define APR_TABLE_ENTRIES 24
#define APR_ENTRY_BYTES 24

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

    __u64 values[N_FIELDS]; /* where each field's C string is; 0 if absent */
    __u64 cursor;
    __u32 field;
    __u32 form;
    __u32 is_mid_string;
    __u32 text_bytes;
    __u64 fingerprint;
    __u64 name[PATTERN_BYTES / 8];
    __u64 table[FASTCGI_TABLE_SLOTS + 1];
    struct request_begin_event out;
};

/* Is the string at `address` the name of this field? */
SUBPROGRAM int head_name_matches(struct head *head, __u32 field, __u32 form, __u64 address) {
    if (!head || field >= N_FIELDS)
        return false;

    const struct pattern *pattern =
        form == NAME_HEADER ? &settings.fields[field].header : &settings.fields[field].variable;
    __u64 size = at_most(pattern->size, PATTERN_BYTES - 1), difference = 0;

    for (int i = 0; i < PATTERN_BYTES / 8; i++)
        head->name[i] = 0;
    if (size == 0 || target_read(head->name, size + 1, address) < 0 ||
        U8_AT(head->name, size) != (form == NAME_ASSIGNMENT ? '=' : '\0'))
        return false;

    U8_AT(head->name, size) = 0;
    for (int i = 0; i < PATTERN_BYTES / 8; i++)
        difference |= head->name[i] ^ pattern->words[i];
    return (difference & IGNORE_CASE) == 0;
}

/* Takes note of `value` if the name is one that we want. An assignment holds its own value. */
SUBPROGRAM int head_offer(struct head *head, __u64 name, __u64 value) {
    if (!head)
        return 0;

    __u32 start = read_u32(name);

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

/* Follows the hash chain of one field after another. */
static long head_fastcgi_step(__u32 index, struct head **context) {
    struct head *head = *context;
    __u64 field = head->field, bucket[FASTCGI_BUCKET_NEXT / 8 + 1] = {0};

    FORGET(field);
    if (field >= N_FIELDS)
        return STEP_DONE;

    const struct pattern *pattern = &settings.fields[field].variable;
    __u64 address =
        head->cursor ? head->cursor : head->table[1 + pattern->fastcgi_hash % FASTCGI_TABLE_SLOTS];

    if (address && pattern->size > 0)
        target_read(bucket, sizeof(bucket), address);
    head->cursor = U64_AT(bucket, FASTCGI_BUCKET_NEXT);

    if (U32_AT(bucket, FASTCGI_BUCKET_HASH) == pattern->fastcgi_hash &&
        U32_AT(bucket, FASTCGI_BUCKET_NAME_SIZE) == pattern->size &&
        head_name_matches(head, field, NAME_VARIABLE, U64_AT(bucket, FASTCGI_BUCKET_NAME))) {
        head->values[field] = U64_AT(bucket, FASTCGI_BUCKET_VALUE);
        head->cursor = 0;
    }
    if (!head->cursor)
        head->field++;
    return STEP_AGAIN;
}

SUBPROGRAM int head_find_fastcgi(struct head *head, __u64 request) {
    _Static_assert(FASTCGI_TABLE == FASTCGI_HAS_ENV + 8, "both come in one read");

    if (!head || target_read(head->table, sizeof(head->table), request + FASTCGI_HAS_ENV) < 0 ||
        U32_AT(head->table, 0) != 1)
        return -1;
    head->field = 0;
    head->cursor = 0;
    repeat(MAX_HEAD_STEPS, head_fastcgi_step, head);
    return 0;
}

static long head_environment_step(__u32 index, struct head **context) {
    struct head *head = *context;
    __u64 address = head->cursor;
    long size =
        address < head->environment_end ? target_read_string(head->table, sizeof(head->table), address) : -1;

    if (size <= 0)
        return STEP_DONE;
    if (!head->is_mid_string)
        head_offer(head, address, 0);
    head->is_mid_string = size == sizeof(head->table);
    head->cursor += size - head->is_mid_string;
    return STEP_AGAIN;
}

SUBPROGRAM int head_find_environment(struct head *head) {
    if (!head)
        return -1;
    head->form = NAME_ASSIGNMENT;
    head->cursor = head->environment_start;
    head->is_mid_string = false;
    repeat(MAX_HEAD_STEPS, head_environment_step, head);
    return 0;
}

static long head_apr_step(__u32 index, struct head **context) {
    struct head *head = *context;
    __u64 entry[2] = {0};

    if (target_read(entry, sizeof(entry), head->cursor + (__u64)index * APR_ENTRY_BYTES) < 0)
        return STEP_DONE;
    head_offer(head, entry[0], entry[1]);
    return STEP_AGAIN;
}

SUBPROGRAM int head_find_apr_table(struct head *head, __u64 table, __u32 form) {
    if (!head)
        return -1;
    head->form = form;
    head->cursor = read_u64(table + APR_TABLE_ENTRIES);
    repeat(at_most(read_u32(table + APR_TABLE_COUNT), MAX_HEAD_STEPS), head_apr_step, head);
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

static long head_builtin_step(__u32 index, struct head **context) {
    struct head *head = *context;
    __u64 bucket[ZEND_BUCKET_BYTES / 8] = {0};

    if (target_read(bucket, sizeof(bucket), head->cursor + (__u64)index * ZEND_BUCKET_BYTES) < 0)
        return STEP_DONE;

    /* Values are C strings before 8.2 and zend_strings since; the zval's type tells. */
    head_offer(head, U64_AT(bucket, ZEND_BUCKET_KEY) + ZEND_STRING_VAL,
               bucket[0] + (U8_AT(bucket, 8) == ZEND_TYPE_STRING ? ZEND_STRING_VAL : 0));
    return STEP_AGAIN;
}

SUBPROGRAM int head_find_builtin(struct head *head, __u64 headers) {
    if (!head)
        return -1;
    head->form = NAME_HEADER;
    head->cursor = read_u64(headers + ZEND_ARRAY_DATA);
    repeat(at_most(read_u32(headers + ZEND_ARRAY_USED), MAX_HEAD_STEPS), head_builtin_step, head);
    return 0;
}

INLINE void head_fall_back(struct head *head, enum field field, __u64 pointer_address) {
    if (!head->values[field])
        head->values[field] = read_u64(pointer_address);
}

/* Inline, as the kernel allows only eight nested calls. */
INLINE int head_find(struct head *head, const struct process_state *process) {
    const struct php_layout *layout = &process->php.layout;
    __u64 globals = process->php.symbols.sapi_globals,
          context = read_u64(globals + SAPI_GLOBALS_SERVER_CONTEXT);
    __u8 server = process->server;

    for (int field = 0; field < N_FIELDS; field++)
        head->values[field] = 0;

    /* With no context, or no script, PHP is preloading. */
    if (server == SERVER_CLI) {
        head_find_environment(head);
        for (int field = FIELD_DEBUG; field < N_FIELDS; field++) /* a job takes only its ID from there */
            head->values[field] = 0;
        head_fall_back(head, FIELD_SCRIPT, globals + layout->sg_path_translated);
        return head->values[FIELD_SCRIPT] ? 0 : -1;
    }
    if (!context && server != SERVER_OTHER)
        return -1;

    if (server == SERVER_CGI && context == CGI_CONTEXT_PLAIN)
        head_find_environment(head);
    else if (server == SERVER_CGI || server == SERVER_FPM)
        return head_find_fastcgi(head, context);
    else if (server == SERVER_APACHE && head_find_apache(head, context) < 0)
        return -1;
    else if (server == SERVER_BUILTIN)
        head_find_builtin(head, context + layout->cli_server_headers);

    head_fall_back(head, FIELD_METHOD, globals + layout->sg_request_method);
    head_fall_back(head, FIELD_URI, globals + layout->sg_request_uri);
    head_fall_back(head, FIELD_SCRIPT, globals + layout->sg_path_translated);
    return 0;
}

static long head_copy_step(__u32 field, struct head **context) {
    struct head *head = *context;
    __u64 index = at_most(field, N_FIELDS - 1), address = head->values[index];
    char *text = head->out.text + at_most(head->text_bytes, MAX_HEAD_BYTES);
    long size = 0;

    if (address)
        size = target_read_string(text, at_most(settings.fields[index].max_bytes, MAX_FIELD_BYTES), address);
    if (size <= 0) {
        text[0] = '\0';
        size = 1;
    }
    head->text_bytes += size;
    return STEP_AGAIN;
}

static long head_fingerprint_step(__u32 word, struct head **context) {
    struct head *head = *context;

    head->fingerprint = mix(head->fingerprint, U64_AT(head->out.text, at_most(word, MAX_HEAD_BYTES / 8) * 8));
    return STEP_AGAIN;
}

/* Fills the text of head->out, and a fingerprint that differs between requests whose texts do.
 * Fails if there is no request to read. */
SUBPROGRAM int head_read(struct head *head, const struct process_state *process) {
    if (!head || !process || head_find(head, process) < 0)
        return -1;

    head->text_bytes = 0;
    repeat(N_FIELDS, head_copy_step, head);

    __u64 size = at_most(head->text_bytes, MAX_HEAD_BYTES);

    __builtin_memset(head->out.text + size, 0, 8);
    head->fingerprint = settings.seed;
    repeat((size + 7) / 8, head_fingerprint_step, head);
    return 0;
}

/* After head_read(): makes head->out a whole event, and returns its size. */
INLINE __u64 head_finish(struct head *head, const struct process_state *process, const struct event *stamp,
                         const struct glance *glance, __u32 uid, __u64 title_address) {
    struct request_begin_event *out = &head->out;

    out->event = *stamp;
    out->php_time = glance->php_time;
    out->uid = uid;
    out->server = process->server;
    out->title[0] = '\0';
    if (process->server == SERVER_FPM && !process->is_title_sent)
        target_read_string(out->title, sizeof(out->title), title_address);
    return offsetof(struct request_begin_event, text) + at_most(head->text_bytes, MAX_HEAD_BYTES);
}

/* What to remember of the request that head->out announces. */
INLINE struct request_state head_request_state(const struct head *head, enum phase phase) {
    return (struct request_state){
        .seen_ns = head->out.event.request_ns,
        .php_time = head->out.php_time,
        .fingerprint = head->fingerprint,
        .phase = phase,
        .is_debug = head->values[FIELD_DEBUG] != 0,
    };
}
