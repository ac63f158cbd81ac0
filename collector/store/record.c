/* SPDX-License-Identifier: MIT */
#include "collector/store/record.h"

#include <stddef.h>

#include "collector/store/sums.h"

/* What a packed record has. These values are stored. */
enum {
    HAS_TIMELINE = 1 << 0,
    HAS_EXTRAS = 1 << 1,
};

/* Extras are the fields that most records lack. They end a record, each as its tag and its value, with
 * TAG_END after the last. A value is a number, or under an odd tag a size and that many bytes. So a reader
 * can pass over a tag that it does not know, and a new one needs no new schema. Never reuse a tag. */
#define TAG_END 0

static const struct {
    uint64_t tag;
    size_t offset; /* of a uint64_t in struct request_record, which is left out if it is 0 */
} extras[] = {
    {2, offsetof(struct request_record, helper_cpu_ns)},
};

static uint64_t extra_of(const struct request_record *request, size_t index) {
    uint64_t value;

    memcpy(&value, (const char *)request + extras[index].offset, sizeof(value));
    return value;
}

static bool has_extras(const struct request_record *request) {
    for (size_t i = 0; i < ARRAY_SIZE(extras); i++)
        if (extra_of(request, i) != 0)
            return true;
    return false;
}

static void pack_extras(struct buffer *out, const struct request_record *request) {
    for (size_t i = 0; i < ARRAY_SIZE(extras); i++)
        if (extra_of(request, i) != 0)
            PACK(out, extras[i].tag, extra_of(request, i));
    PACK(out, TAG_END);
}

static void unpack_extras(struct unpacker *in, struct request_record *request) {
    for (uint64_t tag; (tag = unpack_number(in)) != TAG_END;) {
        uint64_t value = unpack_number(in);

        if (tag & 1)
            (void)unpack_bytes(in, value);
        for (size_t i = 0; i < ARRAY_SIZE(extras); i++)
            if (extras[i].tag == tag)
                memcpy((char *)request + extras[i].offset, &value, sizeof(value));
    }
}

void record_pack(struct buffer *out, const struct record *record) {
    const struct request_record *request = &record->request;
    uint64_t contents = (record->has_timeline ? HAS_TIMELINE : 0) | (has_extras(request) ? HAS_EXTRAS : 0);

    PACK(out, request->fragment, request->flags, request->status, request->pid, request->start_unix_ns,
         request->duration_ns, request->cpu_ns, request->blocked_ns, request->runnable_ns, request->n_waits,
         request->peak_memory_bytes, (uint64_t)record->series, contents, unpacker_left(&record->body));
    buffer_add(out, record->body.at, unpacker_left(&record->body));
    buffer_add(out, request->execution, EXECUTION_KEY_BYTES);
    pack_string(out, record->id);
    pack_string(out, record->path);
    if (contents & HAS_EXTRAS)
        pack_extras(out, request);
}

void record_pack_head(struct buffer *out, const struct record *record) {
    struct record head = *record;

    head.body = unpacker_of(NULL, 0);
    record_pack(out, &head);
}

bool record_unpack(struct unpacker *in, struct record *ret) {
    struct request_record *request = &ret->request;
    struct unpacker execution;
    uint64_t contents;

    if (unpacker_left(in) == 0)
        return false;

    *request = (struct request_record){.fragment = (uint32_t)unpack_number(in)};
    request->flags = (uint32_t)unpack_number(in);
    request->status = (uint32_t)unpack_number(in);
    request->pid = (uint32_t)unpack_number(in);
    request->start_unix_ns = unpack_number(in);
    request->duration_ns = unpack_number(in);
    request->cpu_ns = unpack_number(in);
    request->blocked_ns = unpack_number(in);
    request->runnable_ns = unpack_number(in);
    request->n_waits = unpack_number(in);
    request->peak_memory_bytes = unpack_number(in);
    ret->series = (int64_t)unpack_number(in);
    contents = unpack_number(in);
    ret->has_timeline = contents & HAS_TIMELINE;
    ret->body = unpack_bytes(in, unpack_number(in));
    execution = unpack_bytes(in, EXECUTION_KEY_BYTES);
    memcpy(request->execution, execution.at, unpacker_left(&execution));
    ret->id = unpack_string(in);
    ret->path = unpack_string(in);
    if (contents & HAS_EXTRAS)
        unpack_extras(in, request);
    return !in->damaged;
}

void request_add_totals(struct request_record *sum, const struct request_record *request) {
    sum->cpu_ns = add_saturating(sum->cpu_ns, request->cpu_ns);
    sum->helper_cpu_ns = add_saturating(sum->helper_cpu_ns, request->helper_cpu_ns);
    sum->blocked_ns = add_saturating(sum->blocked_ns, request->blocked_ns);
    sum->runnable_ns = add_saturating(sum->runnable_ns, request->runnable_ns);
    sum->n_waits = add_saturating(sum->n_waits, request->n_waits);
    sum->peak_memory_bytes = MAX(sum->peak_memory_bytes, request->peak_memory_bytes);
}

void record_join(struct record *record, const struct record *part) {
    const uint32_t of_the_end = REQUEST_FINAL | REQUEST_CUT_SHORT, of_the_start = REQUEST_APPROXIMATE;
    const struct record own = *record;
    const struct record *last = record_end_ns(part) > record_end_ns(&own) ? part : &own;
    const struct request_record *a = &own.request, *b = &part->request;
    struct request_record *sum = &record->request;

    sum->flags = ((a->flags | b->flags) & ~(of_the_end | of_the_start)) | (last->request.flags & of_the_end) |
                 (a->flags & b->flags & of_the_start);
    sum->status = last->request.status;
    sum->start_unix_ns = MIN(a->start_unix_ns, b->start_unix_ns);
    sum->duration_ns = record_end_ns(last) - sum->start_unix_ns;
    request_add_totals(sum, b);
    record->series = last->series;
    record->has_timeline |= part->has_timeline;
}
