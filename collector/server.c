/* SPDX-License-Identifier: MIT */
#include "collector/server.h"

#include <microhttpd.h>
#include <stdatomic.h>

#include "base/address.h"
#include "base/parse.h"

#define MAX_CONNECTIONS 2000
#define IDLE_TIMEOUT_SECONDS 30
#define THREAD_STACK_BYTES MIB

/* The request line and headers must fit, with a table of the parameters. */
#define CONNECTION_BYTES (128 * KIB)

/* Of all the bodies that are being received. */
#define MAX_BODIES_BYTES (128 * MIB)

/* Once slow clients have left this much waiting to be sent, only small answers are. */
#define MAX_REPLIES_BYTES (256 * MIB)
#define SMALL_REPLY_BYTES (64 * KIB)

struct server {
    struct api *api;
    struct MHD_Daemon *daemon;
    atomic_size_t bodies_bytes;
    atomic_size_t replies_bytes;
};

struct exchange {
    struct MHD_Connection *connection;
    bool has_begun;
    size_t max_body_bytes;
    size_t received_bytes;
    struct buffer body;
    int body_failure;
    size_t reply_bytes;
    char target[];
};

/* The API decodes the target itself: once libmicrohttpd has, an ID's "%2F" looks like any other slash. */
static void *begin_exchange(void *context, const char *target, struct MHD_Connection *connection) {
    size_t size = target ? strlen(target) : 0;
    struct exchange *exchange = calloc(1, sizeof(*exchange) + size + 1);

    if (exchange && size > 0)
        memcpy(exchange->target, target, size + 1);
    return exchange;
}

static void drop_body(struct server *server, struct exchange *exchange) {
    server->bodies_bytes -= exchange->body.size;
    buffer_done(&exchange->body);
}

static void end_exchange(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode code) {
    AUTO_FREE struct exchange *exchange = TAKE_PTR(*state);
    struct server *server = context;

    if (!exchange)
        return;
    drop_body(server, exchange);
    server->replies_bytes -= exchange->reply_bytes;
}

static void receive(struct server *server, struct exchange *exchange, const char *data, size_t size) {
    exchange->received_bytes += size;
    if (exchange->body_failure < 0)
        return;

    if (exchange->received_bytes > exchange->max_body_bytes)
        exchange->body_failure = -EFBIG;
    else if (server->bodies_bytes + size > MAX_BODIES_BYTES)
        exchange->body_failure = -EBUSY;
    else
        exchange->body_failure = buffer_add(&exchange->body, data, size);

    if (exchange->body_failure < 0)
        drop_body(server, exchange);
    else
        server->bodies_bytes += size;
}

static const char *find_header(const struct http_request *request, const char *name) {
    return MHD_lookup_connection_value(request->context, MHD_HEADER_KIND, name);
}

DEFINE_CLEANUP(struct MHD_Response *, MHD_destroy_response)

static enum MHD_Result answer(struct server *server, struct exchange *exchange, const char *method) {
    CLEANUP(http_response_done) struct http_response response = {0};
    CLEANUP(MHD_destroy_responsep) struct MHD_Response *reply = NULL;
    struct http_request request = {
        .method = method,
        .target = exchange->target,
        .body = exchange->body.data ? exchange->body.data : "",
        .body_size = exchange->body.size,
        .body_failure = exchange->body_failure,
        .header = find_header,
        .cookie =
            MHD_lookup_connection_value(exchange->connection, MHD_COOKIE_KIND, api_cookie_name(server->api)),
        .context = exchange->connection,
    };
    struct unpacker headers;

    api_handle(server->api, &request, &response);
    if (response.body.size > SMALL_REPLY_BYTES && server->replies_bytes > MAX_REPLIES_BYTES) {
        http_response_done(&response);
        request.body_failure = -EBUSY;
        api_handle(server->api, &request, &response);
    }
    drop_body(server, exchange);
    exchange->reply_bytes = response.body.size;
    server->replies_bytes += exchange->reply_bytes;

    reply = MHD_create_response_from_buffer(response.body.size, response.body.data, MHD_RESPMEM_MUST_FREE);
    if (!reply)
        return MHD_NO;
    response.body = (struct buffer){0};

    for (headers = unpacker_of(response.headers.data, response.headers.size); unpacker_left(&headers) > 0;) {
        const char *name = unpack_string(&headers);

        if (MHD_add_response_header(reply, name, unpack_string(&headers)) != MHD_YES)
            return MHD_NO;
    }
    return response.headers.error ? MHD_NO : MHD_queue_response(exchange->connection, response.status, reply);
}

/* Called for the headers, for each piece of the body, and at the end. An answer is possible only at the first
 * call or the last, and a client that is still sending would miss an early one. So a body that is too large
 * is read and dropped, unless the client is waiting for leave to send it, or it is far too large. */
static enum MHD_Result serve(void *context, struct MHD_Connection *connection, const char *path,
                             const char *method, const char *version, const char *data, size_t *size,
                             void **state) {
    struct exchange *exchange = *state;
    uint64_t length;

    if (!exchange)
        return MHD_NO;

    if (!exchange->has_begun) {
        const char *declared = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Content-Length");

        exchange->has_begun = true;
        exchange->connection = connection;
        exchange->max_body_bytes = api_max_body_bytes(exchange->target);
        if (!declared || parse_u64(declared, 0, UINT64_MAX, &length) < 0 ||
            length <= exchange->max_body_bytes)
            return MHD_YES;

        exchange->body_failure = -EFBIG;
        if (length > MAX_BODIES_BYTES || MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Expect"))
            return answer(context, exchange, method);
        return MHD_YES;
    }

    if (*size == 0)
        return answer(context, exchange, method);
    receive(context, exchange, data, TAKE_VALUE(*size, 0));
    return exchange->received_bytes > MAX_BODIES_BYTES ? MHD_NO : MHD_YES;
}

int server_start(struct api *api, union listen_address *address, struct server **ret, struct error *error) {
    AUTO_FREE struct server *server = calloc(1, sizeof(*server));
    AUTO_CLOSE int fd = listen_on(address, SOMAXCONN);
    char text[ADDRESS_TEXT_BYTES];

    if (!server)
        return -ENOMEM;
    if (fd < 0)
        return error_set(error, fd, "cannot listen on %s: %s; choose another address with --listen",
                         listen_address_format(address, text), strerror(-fd));

    server->api = api;
    server->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, serve,
        server, MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_URI_LOG_CALLBACK, begin_exchange, server,
        MHD_OPTION_NOTIFY_COMPLETED, end_exchange, server, MHD_OPTION_CONNECTION_LIMIT,
        (unsigned)MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_TIMEOUT_SECONDS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES, MHD_OPTION_THREAD_STACK_SIZE,
        THREAD_STACK_BYTES, MHD_OPTION_END);
    if (!server->daemon)
        return error_set(error, -EIO, "cannot start the HTTP server's thread");

    (void)TAKE_FD(fd); /* the daemon closes it */
    *ret = TAKE_PTR(server);
    return 0;
}

void server_stop(struct server *server) {
    if (server)
        MHD_stop_daemon(server->daemon);
    free(server);
}
