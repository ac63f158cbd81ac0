/* SPDX-License-Identifier: MIT */
#include "collector/store/path_search.h"

#include <microhttpd.h>
#include <wchar.h>
#include <wctype.h>

#include "base/cleanup.h"
#include "base/text.h"

#define LOCALE_NAME "C.UTF-8"

static int fold(struct path_search *search, const char *text, struct buffer *out) {
    size_t size, n_characters;
    locale_t before;
    wchar_t *wide;
    char *escaped;

    buffer_clear(&search->decoded);
    if (buffer_add(&search->decoded, text, strlen(text) + 1) < 0)
        return -ENOMEM;
    size = MHD_http_unescape(search->decoded.data);
    escaped = buffer_reserve(&search->escaped, TEXT_ESCAPED_BYTES(size));
    if (!escaped)
        return -ENOMEM;
    size = text_escape(escaped, TEXT_ESCAPED_BYTES(size), search->decoded.data, size);
    wide = (wchar_t *)buffer_reserve(out, (size + 1) * sizeof(*wide));
    if (!wide)
        return -ENOMEM;

    before = uselocale(search->locale);
    n_characters = mbstowcs(wide, escaped, size + 1);
    uselocale(before);
    if (n_characters > size)
        return -EILSEQ;

    /* Through the capitals, so that both of Greek's small sigmas become one. */
    for (size_t i = 0; i < n_characters; i++)
        wide[i] = (wchar_t)towlower_l(towupper_l((wint_t)wide[i], search->locale), search->locale);
    return 0;
}

int path_search_start(struct path_search *search, const char *text, struct error *error) {
    size_t size;

    text += strspn(text, " ");
    for (size = strlen(text); size > 0 && text[size - 1] == ' ';)
        size--;
    if (size == 0)
        return 0;

    search->locale = newlocale(LC_CTYPE_MASK, LOCALE_NAME, (locale_t)0);
    if (!search->locale)
        return error_set(error, -ELIBACC, "the collector cannot load the locale " LOCALE_NAME ": %m");
    search->text = strndup(text, size);
    return search->text ? fold(search, search->text, &search->wanted) : -ENOMEM;
}

void path_search_done(struct path_search *search) {
    if (search->locale)
        freelocale(search->locale);
    free(search->text);
    buffer_done(&search->wanted);
    buffer_done(&search->decoded);
    buffer_done(&search->escaped);
    buffer_done(&search->folded);
}

int path_search_matches(struct path_search *search, const char *path) {
    int r;

    /* Part of an escape, such as %C3, is found only as it is written. */
    if (!search->text || strcasestr(path, search->text))
        return 1;
    r = fold(search, path, &search->folded);
    return r < 0 ? r : wcsstr((wchar_t *)search->folded.data, (wchar_t *)search->wanted.data) != NULL;
}
