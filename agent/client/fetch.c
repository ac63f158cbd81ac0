/* SPDX-License-Identifier: MIT */
#include "client/fetch.h"

#include <curl/curl.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

#define MAX_BODY_BYTES (256 * MIB)
#define CONNECT_TIMEOUT_SECONDS 30L

/* Evaluates to true on failure, which for a valid option means no memory. */
#define SET(option, value) (curl_easy_setopt(fetcher->curl, CURLOPT_##option, value) != CURLE_OK)

DEFINE_CLEANUP(struct curl_slist *, curl_slist_free_all)

struct fetcher {
    CURL *curl;
    char failure[CURL_ERROR_SIZE];
};

static size_t receive(const char *data, size_t one, size_t size, void *context) {
    struct buffer *body = context;

    return body && (body->size + size > MAX_BODY_BYTES || buffer_add(body, data, size) < 0) ? 0 : size;
}

int fetcher_new(const struct fetch_options *options, struct fetcher **ret) {
    CLEANUP(fetcher_freep) struct fetcher *fetcher = calloc(1, sizeof(*fetcher));

    if (!fetcher)
        return -ENOMEM;
    fetcher->curl = curl_easy_init();
    if (!fetcher->curl || SET(PROTOCOLS_STR, "http,https") ||
        SET(USERAGENT, "flashlamp/" FLASHLAMP_VERSION) || SET(ERRORBUFFER, fetcher->failure) ||
        SET(WRITEFUNCTION, receive) || SET(CONNECTTIMEOUT, CONNECT_TIMEOUT_SECONDS) ||
        SET(TIMEOUT_MS, (long)(options->timeout_ns / NS_PER_MS)))
        return -ENOMEM;

    if (options->insecure && (SET(SSL_VERIFYPEER, 0L) || SET(SSL_VERIFYHOST, 0L)))
        return -ENOMEM;
    if (options->ca_file && SET(CAINFO, options->ca_file))
        return -ENOMEM;
    if (options->bearer_token && *options->bearer_token &&
        (SET(HTTPAUTH, CURLAUTH_BEARER) || SET(XOAUTH2_BEARER, options->bearer_token)))
        return -ENOMEM;

    *ret = TAKE_PTR(fetcher);
    return 0;
}

void fetcher_free(struct fetcher *fetcher) {
    if (!fetcher)
        return;

    curl_easy_cleanup(fetcher->curl);
    free(fetcher);
}

static bool set_method(struct fetcher *fetcher, const struct fetch_request *request) {
    const struct buffer *body = request->body;

    if (SET(HTTPGET, 1L) || SET(CUSTOMREQUEST, request->method))
        return false;
    if (body)
        return !(SET(POSTFIELDSIZE_LARGE, (curl_off_t)body->size) ||
                 SET(POSTFIELDS, body->data ? body->data : ""));

    /* Without this, libcurl would wait for the body that the headers describe. */
    return !(request->method && streq(request->method, "HEAD") && SET(NOBODY, 1L));
}

int fetch(struct fetcher *fetcher, const struct fetch_request *request, struct buffer *body,
          struct error *error) {
    CLEANUP(curl_slist_free_allp) struct curl_slist *headers = NULL;
    long status = 0;
    CURLcode code;

    for (const char *const *header = request->headers; header && *header; header++) {
        struct curl_slist *longer = curl_slist_append(headers, *header);

        if (!longer)
            return -ENOMEM;
        headers = longer;
    }
    if (body) {
        buffer_clear(body);
        if (buffer_add_string(body, "") < 0)
            return body->error;
    }
    if (SET(URL, request->url) || SET(HTTPHEADER, headers) || SET(WRITEDATA, body) ||
        !set_method(fetcher, request))
        return -ENOMEM;

    fetcher->failure[0] = '\0';
    code = curl_easy_perform(fetcher->curl);
    if (code == CURLE_WRITE_ERROR && body)
        return body->error < 0
                   ? body->error
                   : error_set(error, -EFBIG, "the answer is larger than %zu MiB", MAX_BODY_BYTES / MIB);
    if (code != CURLE_OK)
        return error_set(error, -EIO, "%s",
                         fetcher->failure[0] ? fetcher->failure : curl_easy_strerror(code));
    curl_easy_getinfo(fetcher->curl, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}

const char *fetched_header(struct fetcher *fetcher, const char *name) {
    struct curl_header *header;

    return curl_easy_header(fetcher->curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value
                                                                                            : NULL;
}

int url_add_escaped(struct buffer *url, const char *text) {
    char *escaped = curl_easy_escape(NULL, text, 0);

    if (escaped)
        buffer_add_string(url, escaped);
    else
        url->error = -ENOMEM;
    curl_free(escaped);
    return url->error;
}
