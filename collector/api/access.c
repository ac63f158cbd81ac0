/* SPDX-License-Identifier: MIT */
/* Who may upload and who may read. Share links are in sharing.c. */

#include <inttypes.h>
#include <openssl/rand.h>

#include "base/address.h"
#include "base/parse.h"
#include "base/signature.h"
#include "base/text.h"
#include "collector/api/call.h"
#include "collector/store/sessions.h"

#define SESSION_SECONDS (30 * DAY)
#define COOKIE_BYTES (48 + SIGNATURE_BYTES)

/* Without secrets we listen on loopback, and trust whoever is on this machine. That must not extend to all
 * that a proxy here lets in, nor to a web page whose own name has been pointed at 127.0.0.1. */
static int check_local(struct call *call, const char *fix) {
    static const char *const proxy_headers[] = {"Forwarded", "X-Forwarded-For", "X-Forwarded-Host",
                                                "X-Forwarded-Proto", "X-Real-IP"};
    const char *host = call_header(call, "Host");
    bool is_local = !host || host_is_literal_or_local(host);

    for (size_t i = 0; i < ARRAY_SIZE(proxy_headers); i++)
        is_local = is_local && !call_header(call, proxy_headers[i]);
    if (!is_local)
        return error_set(
            &call->error, -EACCES,
            "this request came through a proxy or by a name other than localhost; to allow that, set %s in [access]",
            fix);
    return 0;
}

int access_check_uploader(struct call *call) {
    const char *secret = call->settings.ingest_secret.text, *signature = call_header(call, SIGNATURE_HEADER);
    int r;

    if (!*secret && call_header(call, "Origin"))
        return error_set(&call->error, -EACCES, "a web page may not upload");
    if (!*secret)
        return check_local(call, "ingest_secret_file");

    if (!signature)
        return error_set(&call->error, -EKEYREJECTED,
                         "the upload is not signed; give the agent the collector's ingest secret");
    r = signature_verify(secret, call->request->body, call->request->body_size, signature);
    if (r == -EKEYREJECTED)
        return error_set(
            &call->error, r,
            "the upload's signature is wrong; the agent and the collector have different secrets");
    return r;
}

/* A cookie is EXPIRY.ID.SIGNATURE. The token signs the rest and the cookie's name, so a new token ends every
 * session, and another collector with the same token takes none of them. */
static int make_cookie(const struct call *call, const struct session *session, char ret[COOKIE_BYTES]) {
    char text[sizeof(call->api->cookie_name) + COOKIE_BYTES];
    int size = snprintf(ret, COOKIE_BYTES, "%" PRId64 ".%" PRId64 ".", session->expires, session->id);

    snprintf(text, sizeof(text), "%s=%s", call->api->cookie_name, ret);
    return signature_make(call->settings.read_token.text, text, strlen(text), ret + size);
}

/* -EKEYREJECTED unless the request has a cookie that we made, and that has not expired. */
static int read_cookie(const struct call *call, struct session *ret) {
    const char *cookie = call->request->cookie;
    char copy[COOKIE_BYTES], *rest = copy;
    uint64_t expires, id;
    int r;

    if (!cookie || !*call->settings.read_token.text)
        return -EKEYREJECTED;
    snprintf(copy, sizeof(copy), "%s", cookie);
    if (parse_u64(strsep(&rest, "."), (uint64_t)call->now, INT64_MAX, &expires) < 0 || !rest ||
        parse_u64(strsep(&rest, "."), 0, INT64_MAX, &id) < 0)
        return -EKEYREJECTED;

    *ret = (struct session){(int64_t)id, (int64_t)expires};
    r = make_cookie(call, ret, copy);
    if (r < 0)
        return r;
    return secret_slice_equals(slice_of(copy), slice_of(cookie)) ? 0 : -EKEYREJECTED;
}

static int check_session(const struct call *call) {
    struct session session;
    int r = read_cookie(call, &session);

    if (r >= 0)
        r = session_has_ended(call->api->store, &session);
    return r > 0 ? -EKEYREJECTED : r;
}

int access_check_reader(struct call *call) {
    const char *header = call_header(call, "Authorization");
    int r;

    if (call->settings.public_read)
        return 0;
    if (!*call->settings.read_token.text)
        return check_local(call, "read_token_file (or public_read = yes)");

    if (secret_authorises(&call->settings.read_token, header))
        return 0;
    r = check_session(call);
    if (r == -EKEYREJECTED)
        return error_set(&call->error, r,
                         "%s; give it as 'Authorization: Bearer TOKEN', or as in http://me:TOKEN@HOST/",
                         header ? "the read token is wrong" : "this collector needs its read token");
    return r;
}

static int set_session(struct call *call, const char *session, int64_t seconds) {
    CLEANUP(buffer_done) struct buffer cookie = {0};
    const char *scheme = call_header(call, "X-Forwarded-Proto");

    if (buffer_printf(&cookie, "%s=%s; Max-Age=%" PRId64 "; Path=%s/; HttpOnly; SameSite=Lax%s",
                      call->api->cookie_name, session, seconds, call->settings.path_prefix,
                      scheme && streq(scheme, "https") ? "; Secure" : "") < 0)
        return cookie.error;
    call_add_header(call, "Set-Cookie", cookie.data);
    call->response->status = 204;
    return 0;
}

int handle_login(struct call *call) {
    struct session session = {.expires = call->now + SESSION_SECONDS};
    char cookie[COOKIE_BYTES];
    json_auto_t *body = NULL;
    const char *token;
    int r;

    r = call_read_json(call, &body);
    if (r < 0)
        return r;
    token = json_string_value(json_object_get(body, "token"));
    if (!token)
        return error_set(&call->error, -EINVAL, "expected an object with the string \"token\"");
    if (!*call->settings.read_token.text)
        return error_set(&call->error, -EINVAL, "this collector has no read token");
    if (!secret_equals(&call->settings.read_token, token))
        return error_set(&call->error, -EKEYREJECTED, "the read token is wrong");

    if (RAND_bytes((unsigned char *)&session.id, sizeof(session.id)) != 1)
        return -EIO;
    session.id &= INT64_MAX;
    r = make_cookie(call, &session, cookie);
    return r < 0 ? r : set_session(call, cookie, SESSION_SECONDS);
}

int handle_logout(struct call *call) {
    struct session session;
    int r = read_cookie(call, &session);

    if (r >= 0)
        r = session_end(call->api->store, &session);
    return r < 0 && r != -EKEYREJECTED ? r : set_session(call, "", 0);
}
