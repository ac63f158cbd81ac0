/* SPDX-License-Identifier: MIT */
/* Our own collector, which takes envelopes as they are (docs/api.md). */

#include <string.h>

#include "base/defaults.h"
#include "base/signature.h"
#include "export/http.h"

static const struct config_key keys[] = {
    HTTP_KEYS,
    {"secret_file", secret_read, DESTINATION_FIELD(collector.secret)},
    {0},
};

static void set_defaults(struct destination_options *options) {
    options->location = DEFAULT_COLLECTOR_URL;
    options->detail = WINDOW_ALL;
}

static enum outcome deliver(const struct destination_options *options, void **state,
                            struct delivery *delivery) {
    char signature[SIGNATURE_BYTES], header[sizeof(SIGNATURE_HEADER ": ") + SIGNATURE_BYTES];
    const char *headers[] = {"Content-Type: " ENVELOPE_MEDIA_TYPE, NULL, NULL};
    struct http_request request = {"/api/v1/upload", headers, delivery->envelope.data,
                                   delivery->envelope.size};

    if (options->collector.secret.text[0]) {
        int r = signature_make(options->collector.secret.text, request.body, request.size, signature);

        if (r < 0)
            return delivery_fail(delivery, OUTCOME_UNAVAILABLE, "cannot sign: %s", strerror(-r));
        snprintf(header, sizeof(header), SIGNATURE_HEADER ": %s", signature);
        headers[1] = header;
    }
    return http_post(options, state, &request, delivery);
}

const struct destination_kind collector_kind = {
    .name = "collector",
    .keys = keys,
    .takes_envelope = true,
    .set_defaults = set_defaults,
    .check = http_check,
    .deliver = deliver,
    .free_state = http_free_state,
};
