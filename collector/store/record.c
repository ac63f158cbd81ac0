/* SPDX-License-Identifier: MIT */
#include "collector/store/record.h"

void record_pack(struct buffer *out, const struct record *record) {
    const struct request_record *request = &record->request;

    PACK(out, request->fragment, request->flags, request->status, request->pid, request->start_unix_ns,
         request->duration_ns, request->cpu_ns, request->blocked_ns, request->runnable_ns, request->n_waits,
         request->peak_memory_bytes, (uint64_t)record->series, record->has_timeline,
         unpacker_left(&record->body));
    buffer_add(out, record->body.at, unpacker_left(&record->body));
    buffer_add(out, request->execution, EXECUTION_KEY_BYTES);
    pack_string(out, record->id);
    pack_string(out, record->path);
}

bool record_unpack(struct unpacker *in, struct record *ret) {
    struct request_record *request = &ret->request;
    struct unpacker execution;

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
    ret->has_timeline = unpack_number(in) != 0;
    ret->body = unpack_bytes(in, unpack_number(in));
    execution = unpack_bytes(in, EXECUTION_KEY_BYTES);
    memcpy(request->execution, execution.at, unpacker_left(&execution));
    ret->id = unpack_string(in);
    ret->path = unpack_string(in);
    return !in->damaged;
}
