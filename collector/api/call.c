/* SPDX-License-Identifier: MIT */
#include "collector/api/call.h"

#include <inttypes.h>
#include <strings.h>

#include "base/text.h"

void call_add_header(struct call *call, const char *name, const char *value) {
    pack_string(&call->response->headers, name);
    pack_string(&call->response->headers, value);
}

void call_add_number_header(struct call *call, const char *name, int64_t value) {
    char text[24];

    snprintf(text, sizeof(text), "%" PRId64, value);
    call_add_header(call, name, text);
}

const char *call_response_header(const struct call *call, const char *name) {
    struct unpacker headers = unpacker_of(call->response->headers.data, call->response->headers.size);

    while (unpacker_left(&headers) > 0) {
        bool found = streq(unpack_string(&headers), name);
        const char *value = unpack_string(&headers);

        if (found)
            return value;
    }
    return NULL;
}

static int add_to_buffer(const char *data, size_t size, void *buffer) {
    return buffer_add(buffer, data, size) < 0 ? -1 : 0;
}

/* jansson overlooks a failure while it writes a key, which the buffer remembers. */
int buffer_add_json(struct buffer *out, const json_t *json) {
    return !json || json_dump_callback(json, add_to_buffer, out, JSON_COMPACT) < 0 ? -ENOMEM : out->error;
}

int call_reply_json(struct call *call, json_t *json) {
    json_auto_t *owned = json;

    if (buffer_add_json(&call->response->body, owned) < 0)
        return -ENOMEM;
    call_add_header(call, "Content-Type", "application/json");
    return buffer_add_string(&call->response->body, "\n");
}

int call_read_json(struct call *call, json_t **ret) {
    static const char expected[] = "application/json";
    const char *type = call_header(call, "Content-Type");
    json_error_t error;

    /* Another site's page cannot send this type without our leave, which we never give. */
    if (!type || strncasecmp(type, expected, strlen(expected)) != 0)
        return error_set(&call->error, -EINVAL, "expected Content-Type: %s", expected);

    *ret = json_loadb(call->request->body, call->request->body_size, JSON_REJECT_DUPLICATES, &error);
    if (!*ret)
        return error_set(&call->error, -EINVAL, "the body is not valid JSON, near byte %d", error.position);
    return 0;
}

int call_take_selection(struct call *call, struct selection *ret) {
    int r;

    /* An agent's clock may be ahead of ours. */
    ret->range = (struct range){0, MAX(call->now, state_extent(&call->reader.state).until) + 1};
    r = params_take_selection(&call->params, call->now, ret);

    if (call->share)
        ret->range.until = MIN(ret->range.until, call->now + 1);
    ret->range.from = MIN(ret->range.from, ret->range.until);
    return r;
}

json_t *labels_to_json(const struct series *series) {
    json_auto_t *labels = json_object();
    struct label_match label;

    for (size_t position = 0; series_next_label(series, &position, &label);)
        if (json_object_set_new(labels, label.key, json_string(label.value)) < 0)
            return NULL;
    return TAKE_PTR(labels);
}
