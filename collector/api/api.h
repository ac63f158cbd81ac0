/* SPDX-License-Identifier: MIT */
#pragma once

/* All that docs/api.md describes, as a function from request to response. Any thread may call it. */

#include "collector/settings.h"

struct http_request {
    const char *method;
    const char *target; /* the path and query, still encoded */
    const char *body;
    size_t body_size;
    int body_failure;   /* why the body was dropped: -EFBIG past api_max_body_bytes(), -EBUSY or -ENOMEM */
    const char *cookie; /* the value of api_cookie_name(), or NULL */

    const char *(*header)(const struct http_request *request, const char *name); /* NULL if it is absent */
    void *context;
};

struct http_response {
    unsigned status;
    struct buffer headers; /* names and values in turn, each NUL-terminated */
    struct buffer body;
};

void http_response_done(struct http_response *response);

/* Name, help. */
#define API_COUNTERS(X)                                                                                     \
    X(UPLOADS, "uploads_total", "Uploads stored")                                                           \
    X(UPLOAD_BYTES, "upload_bytes_total", "Bytes of the uploads stored")                                    \
    X(UPLOADED_RECORDS, "request_records_total", "Request records in the uploads stored")                   \
    X(DUPLICATE_UPLOADS, "duplicate_uploads_total", "Uploads that had been stored before")                  \
    X(REFUSED_UPLOADS, "refused_uploads_total", "Uploads answered with a 4xx")                              \
    X(FAILED_UPLOADS, "failed_uploads_total", "Uploads answered with a 5xx")                                \
    X(COARSENED_LABELS, "coarsened_label_sets_total", "Label sets that lost values to the limit on series") \
    X(QUERIES, "queries_total", "Queries answered")                                                         \
    X(REFUSED_QUERIES, "refused_queries_total", "Queries answered with a 4xx")                              \
    X(FAILED_QUERIES, "failed_queries_total", "Queries answered with a 5xx")                                \
    X(UPKEEP_FAILURES, "upkeep_failures_total", "Failed attempts to roll up or expire data")

enum api_counter {
#define X(name, metric, help) COUNTER_##name,
    API_COUNTERS(X)
#undef X
    N_API_COUNTERS,
};

struct api;

/* Borrows the store and copies the settings. */
int api_new(struct store *store, const struct settings *settings, struct api **ret);
void api_free(struct api *api);
DEFINE_CLEANUP(struct api *, api_free)

void api_configure(struct api *api, const struct settings *settings);
void api_count(struct api *api, enum api_counter counter, uint64_t n);

/* Browsers share cookies between the ports of a host, so each collector has a name of its own for its
 * session. */
const char *api_cookie_name(const struct api *api);

/* The sentence for a failure that needs no details, or NULL. */
const char *api_failure_message(int r);

/* Only an upload may be large: the other bodies are JSON, which takes many times its size once parsed. */
size_t api_max_body_bytes(const char *target);

/* `ret` starts zeroed. Every failure is an answer too. */
void api_handle(struct api *api, const struct http_request *request, struct http_response *ret);
