/* SPDX-License-Identifier: MIT */
/* Share links. One holds the page's own state and the queries that it may make, as the JSON that was posted.
 */

#include <xxhash.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"
#include "collector/api/call.h"

#define MAX_QUERIES 32
#define MAX_LISTED 1000
#define DOUBLE_CLICK_SECONDS 5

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

/* 1 if it has not been revoked, else 0. */
static int is_live(struct call *call, const char *token) {
    CLEANUP(reader_end) struct reader reader = {0};
    CLEANUP(buffer_done) struct buffer content = {0};
    struct range life;
    int r = reader_begin(&reader, call->api->store, 0);

    if (r >= 0)
        r = share_find(&reader, token, call->now, &life, &content);
    if (r == -ENOENT)
        return 0;
    return r < 0 ? r : 1;
}

/* A browser that asks twice for the same link has had a double click, and would show only one of two. A
 * program may well want two, to revoke them one by one. */
static int make_link(struct call *call, const char *content, struct fresh_share *ret) {
    struct api *api = call->api;
    bool is_from_browser = call_header(call, "Origin");
    LOCK_SCOPE(&api->shares_mutex);
    int r;

    *ret = (struct fresh_share){
        XXH3_64bits(content, strlen(content)),
        {call->now, call->now + (int64_t)(call->settings.share_max_age_ns / NS_PER_SEC)}};
    for (size_t i = 0; is_from_browser && i < N_FRESH_SHARES; i++) {
        const struct fresh_share *fresh = &api->fresh_shares[i];
        bool is_twin =
            fresh->content_hash == ret->content_hash && call->now - fresh->life.from <= DOUBLE_CLICK_SECONDS;

        r = is_twin ? is_live(call, fresh->token) : 0;
        if (r != 0) {
            *ret = *fresh;
            return r;
        }
    }

    r = share_create(api->store, ret->life, content, ret->token);
    if (r >= 0 && is_from_browser)
        api->fresh_shares[api->n_shares_made++ % N_FRESH_SHARES] = *ret;
    return r;
}

int handle_share_create(struct call *call) {
    char id[SHARE_ID_BYTES];
    struct fresh_share link;
    json_auto_t *body = NULL;
    json_auto_t *share = NULL;
    CLEANUP(buffer_done) struct buffer content = {0};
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
    r = buffer_add_json(&content, share);
    if (r >= 0)
        r = make_link(call, content.data, &link);
    if (r >= 0)
        r = share_id(link.token, id);
    if (r < 0)
        return r;

    call->response->status = 201;
    return call_reply_json(call, json_pack("{ss ss ss++ sI sI}", "id", id, "token", link.token, "path",
                                           "share/", link.token, "/", "created", (json_int_t)link.life.from,
                                           "expires", (json_int_t)link.life.until));
}

static int add_listed(const struct share *share, void *list) {
    json_auto_t *content =
        json_loadb((const char *)share->content.at, unpacker_left(&share->content), 0, NULL);
    json_t *json =
        json_pack("{ss sO sI sI}", "id", share->id, "view", json_object_get(content, "view"), "created",
                  (json_int_t)share->life.from, "expires", (json_int_t)share->life.until);

    return json_array_append_new(list, json) < 0 ? -ENOMEM : 0;
}

int handle_share_list(struct call *call) {
    json_auto_t *list = json_array();
    uint64_t limit = MAX_LISTED, offset = 0;
    int r;

    if (params_take_number(&call->params, "limit", 1, MAX_LISTED, &limit) < 0 ||
        params_take_number(&call->params, "offset", 0, SHARES_MAX, &offset) < 0)
        return -EINVAL;
    r = shares_list(&call->reader, call->now, offset, limit, add_listed, list);
    return r < 0 ? r : call_reply_json(call, json_pack("{sb sO}", "truncated", r > 0, "shares", list));
}

int handle_share_revoke(struct call *call) {
    int r = share_revoke(call->api->store, strrchr(call->path, '/') + 1);

    call->response->status = 204;
    return r == -ENOENT ? no_such_link(call) : r;
}
