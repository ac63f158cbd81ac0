/* SPDX-License-Identifier: MIT */
#include "export/http.h"

#include <curl/curl.h>

#include "base/clock.h"
#include "base/text.h"

#define MAX_CONNECT_NS (10 * NS_PER_SEC)
#define MAX_RETRY_AFTER_SECONDS 600

struct http_client {
    CURLM *multi; /* only so that a transfer can be cancelled at once */
    CURL *easy;
    char failure[CURL_ERROR_SIZE];
    char answer[240]; /* the start of the body, which says why a server refuses */
    size_t answer_size;
};

DEFINE_CLEANUP(CURLU *, curl_url_cleanup)
DEFINE_CLEANUP(struct curl_slist *, curl_slist_free_all)

static bool url_has(CURLU *url, CURLUPart part) {
    char *text = NULL;
    bool found = curl_url_get(url, part, &text, 0) == CURLUE_OK;

    curl_free(text);
    return found;
}

int config_url(const char *value, void *field, struct error *error) {
    CLEANUP(curl_url_cleanupp) CURLU *url = curl_url();

    if (!url)
        return -ENOMEM;
    if ((strncasecmp(value, "http://", 7) != 0 && strncasecmp(value, "https://", 8) != 0) ||
        curl_url_set(url, CURLUPART_URL, value, 0) != CURLUE_OK)
        return error_set(error, -EINVAL, "expected a URL such as http://HOST:PORT or https://HOST/PREFIX");
    if (url_has(url, CURLUPART_USER) || url_has(url, CURLUPART_PASSWORD))
        return error_set(error, -EINVAL, "URLs are logged, so credentials go in username and password_file");
    if (strpbrk(value, "?#"))
        return error_set(error, -EINVAL, "expected the server's base URL, with no '?' or '#'");
    *(const char **)field = value;
    return 0;
}

int url_add_route(struct buffer *url, const char *base, const char *route) {
    int size = (int)strlen(base);

    while (size > 0 && base[size - 1] == '/')
        size--;
    return buffer_printf(url, "%.*s%s", size, base, route);
}

int http_check(const struct destination_options *options, struct error *error) {
    if (!options->location)
        return error_set(error, -EINVAL, "url is missing");
    if (!options->username != !options->password.text[0])
        return error_set(error, -EINVAL, "username and password_file go together");
    if (options->username && options->http.bearer_token.text[0])
        return error_set(error, -EINVAL, "choose either username and password_file, or bearer_token_file");
    if (options->http.key_file && !options->http.cert_file)
        return error_set(error, -EINVAL, "key_file needs cert_file");
    if ((options->http.ca_file || options->http.cert_file) &&
        strncasecmp(options->location, "https:", 6) != 0)
        return error_set(error, -EINVAL, "ca_file and cert_file need an https:// url");
    return 0;
}

void http_free_state(void *state) {
    struct http_client *client = state;

    curl_easy_cleanup(client->easy);
    curl_multi_cleanup(client->multi);
    free(client);
}

DEFINE_CLEANUP(struct http_client *, http_free_state)

static size_t keep_answer(const char *data, size_t one, size_t size, void *context) {
    struct http_client *client = context;
    size_t kept = MIN(size, sizeof(client->answer) - 1 - client->answer_size);

    memcpy(client->answer + client->answer_size, data, kept);
    client->answer_size += kept;
    return size;
}

/* Evaluates to true on failure, which for a valid option means no memory. */
#define SET(option, value) (curl_easy_setopt(client->easy, CURLOPT_##option, value) != CURLE_OK)

static bool set_credentials(struct http_client *client, const struct destination_options *options) {
    if (options->http.ca_file && (SET(CAINFO, options->http.ca_file) || SET(CAPATH, (char *)NULL)))
        return false;
    if (SET(SSLCERT, options->http.cert_file) || SET(SSLKEY, options->http.key_file))
        return false;
    if (options->username)
        return !(SET(USERNAME, options->username) || SET(PASSWORD, options->password.text));
    if (options->http.bearer_token.text[0])
        return !(SET(HTTPAUTH, CURLAUTH_BEARER) || SET(XOAUTH2_BEARER, options->http.bearer_token.text));
    return true;
}

static struct http_client *client_new(const struct destination_options *options) {
    CLEANUP(http_free_statep) struct http_client *client = calloc(1, sizeof(*client));

    if (!client)
        return NULL;
    client->easy = curl_easy_init();
    client->multi = curl_multi_init();
    if (!client->easy || !client->multi || !set_credentials(client, options))
        return NULL;

    /* An empty proxy overrides the environment's. QUICK_EXIT: do not wait for a name lookup that hangs. */
    if (SET(PROXY, options->http.proxy ? options->http.proxy : "") || SET(NOPROXY, "") ||
        SET(QUICK_EXIT, 1L) || SET(NOSIGNAL, 1L) || SET(USERAGENT, "flashlamp/" FLASHLAMP_VERSION) ||
        SET(TIMEOUT_MS, (long)(options->timeout_ns / NS_PER_MS)) ||
        SET(CONNECTTIMEOUT_MS, (long)(MIN(options->timeout_ns, MAX_CONNECT_NS) / NS_PER_MS)) ||
        SET(ERRORBUFFER, client->failure) || SET(WRITEFUNCTION, keep_answer) || SET(WRITEDATA, client))
        return NULL;
    return TAKE_PTR(client);
}

static bool add_header(struct curl_slist **list, const char *header) {
    struct curl_slist *longer = curl_slist_append(*list, header);

    if (longer)
        *list = longer;
    return longer;
}

static CURLcode run_transfer(struct http_client *client, int cancel_fd) {
    for (;;) {
        struct curl_waitfd cancel = {.fd = cancel_fd, .events = CURL_WAIT_POLLIN};
        const CURLMsg *message;
        int n;

        if (curl_multi_perform(client->multi, &n) != CURLM_OK)
            return CURLE_OUT_OF_MEMORY;
        message = curl_multi_info_read(client->multi, &n);
        if (message)
            return message->data.result;
        if (curl_multi_poll(client->multi, &cancel, 1, INT32_MAX, NULL) != CURLM_OK)
            return CURLE_OUT_OF_MEMORY;
        if (cancel.revents)
            return CURLE_ABORTED_BY_CALLBACK;
    }
}

static CURLcode transfer(struct http_client *client, const char *base, const struct http_request *request,
                         int cancel_fd) {
    CLEANUP(curl_slist_free_allp) struct curl_slist *headers = NULL;
    CLEANUP(buffer_done) struct buffer url = {0};
    CURLcode code;

    client->failure[0] = '\0';
    client->answer_size = 0;
    for (const char *const *header = request->headers; *header; header++)
        if (!add_header(&headers, *header))
            return CURLE_OUT_OF_MEMORY;

    if (!add_header(&headers, "Expect:") || url_add_route(&url, base, request->route) < 0 ||
        SET(URL, url.data) || SET(HTTPHEADER, headers) || SET(POSTFIELDS, request->body) ||
        SET(POSTFIELDSIZE_LARGE, (curl_off_t)request->size) ||
        curl_multi_add_handle(client->multi, client->easy) != CURLM_OK)
        return CURLE_OUT_OF_MEMORY;
    code = run_transfer(client, cancel_fd);
    curl_multi_remove_handle(client->multi, client->easy);
    return code;
}

static enum outcome outcome_of(long status) {
    switch (status) {
    case 400:
    case 422:
        return OUTCOME_REFUSED;
    case 413:
        return OUTCOME_TOO_LARGE;
    case 500:
        return OUTCOME_FAULT;
    default:
        /* Overload and outages pass, and so does a wrong URL or secret, once someone mends it. */
        return status >= 200 && status < 300 ? OUTCOME_DELIVERED : OUTCOME_UNAVAILABLE;
    }
}

static bool quotes_secret(const char *answer, const struct secret *secret) {
    return secret->text[0] && memmem(answer, strlen(answer), secret->text, strnlen(secret->text, 8));
}

/* The first line of the body, unless it could bring credentials into the log. */
static const char *reason_of(struct http_client *client, const struct destination_options *options,
                             long status) {
    char *answer = client->answer;

    answer[client->answer_size] = '\0';
    answer[strcspn(answer, "\r\n")] = '\0';
    if (status == 401 || status == 403)
        return "check the secret and credentials for this destination";
    if (status >= 300 && status < 400)
        return "redirects are not followed; set url to the final address";
    if (!*answer || *answer == '<' || strstr(answer, "Basic ") || quotes_secret(answer, &options->password) ||
        quotes_secret(answer, &options->http.bearer_token))
        return status == 404 ? "check the url" : "no reason given";
    return answer;
}

enum outcome http_post(const struct destination_options *options, void **state,
                       const struct http_request *request, struct delivery *delivery) {
    struct http_client *client = *state ? *state : client_new(options);
    curl_off_t retry_after_seconds = 0;
    long status = 0;
    CURLcode code;

    if (!client)
        return delivery_fail_errno(delivery, -ENOMEM);
    *state = client;

    code = transfer(client, options->location, request, delivery->cancel_fd);
    curl_easy_getinfo(client->easy, CURLINFO_RESPONSE_CODE, &status);

    /* A server may answer 413 and hang up while the body is still on its way. */
    if (code != CURLE_OK && !(code == CURLE_SEND_ERROR && status == 413))
        return delivery_fail(delivery, OUTCOME_UNAVAILABLE, "%s",
                             client->failure[0] ? client->failure : curl_easy_strerror(code));
    if (outcome_of(status) == OUTCOME_DELIVERED)
        return OUTCOME_DELIVERED;

    curl_easy_getinfo(client->easy, CURLINFO_RETRY_AFTER, &retry_after_seconds);
    if (retry_after_seconds > 0)
        delivery->retry_after_ns = (uint64_t)MIN(retry_after_seconds, MAX_RETRY_AFTER_SECONDS) * NS_PER_SEC;
    return delivery_fail(delivery, outcome_of(status), "HTTP %ld: %s", status,
                         reason_of(client, options, status));
}
