/* SPDX-License-Identifier: MIT */
/* Share links. One holds the page's own state and the queries that it may make, as the JSON that was posted.
 */

#include "base/clock.h"
#include "base/text.h"
#include "collector/api/call.h"
#include "collector/store/shares.h"

#define MAX_QUERIES 32

static int no_such_link(struct call *call) {
    return error_set(&call->error, -ENOENT,
                     "there is no such share link; it may have expired or been revoked");
}

/* 1 if the call asks what `shared` does, else 0. */
static int is_same_query(const struct call *call, const char *shared) {
    CLEANUP(params_done) struct params params = {0};
    const char *query = skip_prefix(shared + (*shared == '/'), call->path);
    int r;

    if (!query || (*query != '?' && *query != '\0'))
        return 0;
    r = params_parse(&params, query + (*query == '?'));
    return r < 0 ? r : params_are_equivalent(&params, &call->params);
}

int access_check_share(struct call *call) {
    CLEANUP(buffer_done) struct buffer content = {0};
    struct range life;
    json_t *query;
    size_t i;
    int r;

    r = share_find(&call->reader, call->share_token, call->now, &life, &content);
    if (r < 0)
        return r == -ENOENT ? no_such_link(call) : r;

    call->now = life.from;
    call->share = json_loadb(content.data, content.size, 0, NULL);
    if (json_object_set_new(call->share, "created", json_integer(life.from)) < 0 ||
        json_object_set_new(call->share, "expires", json_integer(life.until)) < 0)
        return -ENOMEM;
    if (streq(call->path, "api/v1/share"))
        return 0;

    json_array_foreach(json_object_get(call->share, "queries"), i, query) {
        r = json_is_string(query) ? is_same_query(call, json_string_value(query)) : 0;
        if (r != 0)
            return MIN(r, 0);
    }
    return error_set(&call->error, -EACCES, "this share link opens only the view that was shared");
}

int handle_share(struct call *call) {
    return call_reply_json(call, json_incref(call->share));
}

static int check_query(struct call *call, const char *query) {
    CLEANUP(params_done) struct params params = {.error = &call->error};

    if (!query || !skip_prefix(query + (*query == '/'), "api/v1/"))
        return error_set(&call->error, -EINVAL,
                         "queries: expected strings such as \"api/v1/profile?request_id=ID\"");
    return params_parse(&params, query);
}

int handle_share_create(struct call *call) {
    struct range life = {call->now, call->now + (int64_t)(call->settings.share_max_age_ns / NS_PER_SEC)};
    char token[SHARE_TOKEN_BYTES];
    json_auto_t *body = NULL;
    json_auto_t *share = NULL;
    AUTO_FREE char *content = NULL;
    json_t *view, *queries;
    int r;

    r = call_read_json(call, &body);
    if (r < 0)
        return r;
    view = json_object_get(body, "view");
    queries = json_object_get(body, "queries");
    if (!json_is_string(view) || json_array_size(queries) < 1 || json_array_size(queries) > MAX_QUERIES)
        return error_set(&call->error, -EINVAL,
                         "expected an object with the string \"view\" and 1 to %d \"queries\"", MAX_QUERIES);
    for (size_t i = 0; i < json_array_size(queries) && r >= 0; i++)
        r = check_query(call, json_string_value(json_array_get(queries, i)));
    if (r < 0)
        return r;

    share = json_pack("{sOsO}", "view", view, "queries", queries);
    content = json_dumps(share, JSON_COMPACT);
    r = content ? share_create(call->api->store, life, content, token) : -ENOMEM;
    if (r < 0)
        return r;

    call->response->status = 201;
    return call_reply_json(call, json_pack("{ss ss++ sI}", "token", token, "path", "share/", token, "/",
                                           "expires", (json_int_t)life.until));
}

int handle_share_revoke(struct call *call) {
    int r = share_revoke(call->api->store, strrchr(call->path, '/') + 1);

    call->response->status = 204;
    return r == -ENOENT ? no_such_link(call) : r;
}
