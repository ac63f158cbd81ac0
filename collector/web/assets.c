/* SPDX-License-Identifier: MIT */
#include "collector/web/assets.h"

#include "base/macro.h"
#include "base/text.h"
#include "web/collector_files.h"

#define POLICY_NOTHING "default-src 'none'"
#define POLICY_BASE POLICY_NOTHING "; connect-src 'self'; img-src 'self' data:; form-action 'none'; "

#define POLICY_PAGE                                                                        \
    POLICY_BASE "script-src 'self'; style-src 'self'; frame-src 'self'; base-uri 'self'; " \
                "frame-ancestors 'none'"

/* speedscope adds its rules to an empty <style>, whose hash this is, and multiplies in WebAssembly. */
#define POLICY_SPEEDSCOPE                                                                  \
    POLICY_BASE "script-src 'self' 'wasm-unsafe-eval'; font-src 'self'; base-uri 'none'; " \
                "style-src 'self' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='; " \
                "frame-ancestors 'self'"

/* A page names its files with a digest of their content, so only the page has to be fetched anew. */
#define PAGE(name, data, media_type, policy) \
    { name, data, sizeof(data) - 1, media_type, "no-cache", policy }
#define PART(name, data, media_type) \
    { name, data, sizeof(data) - 1, media_type, "max-age=31536000, immutable", POLICY_NOTHING }

#define HTML "text/html; charset=utf-8"
#define SCRIPT "text/javascript; charset=utf-8"
#define STYLES "text/css; charset=utf-8"

static const struct web_asset assets[] = {
    PAGE("index.html", web_index_html, HTML, POLICY_PAGE),
    PART("assets/app.js", web_app_js, SCRIPT),
    PART("assets/app.css", web_app_css, STYLES),
    PAGE("assets/viewer.json", web_viewer_json, "application/json", POLICY_NOTHING),
    PAGE("assets/licences.txt", web_licences_txt, "text/plain; charset=utf-8", POLICY_NOTHING),
    PAGE("assets/speedscope.html", web_speedscope_html, HTML, POLICY_SPEEDSCOPE),
    PART("assets/speedscope.js", web_speedscope_js, SCRIPT),
    PART("assets/speedscope.css", web_speedscope_css, STYLES),
    PART("assets/speedscope.woff2", web_speedscope_woff2, "font/woff2"),
};

const struct web_asset *web_asset_find(const char *name) {
    for (size_t i = 0; i < ARRAY_SIZE(assets); i++)
        if (streq(assets[i].name, name))
            return &assets[i];
    return NULL;
}
