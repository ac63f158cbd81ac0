/* SPDX-License-Identifier: MIT */
#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/file.h"
#include "base/secret.h"
#include "base/text.h"
#include "support/unit.h"

struct peer {
    const char *name;
    const char *url;
};

static struct settings {
    unsigned rate;
    bool waits;
    const char *title;
    uint64_t interval_ns;
    uint64_t size_bytes;
    struct secret token;
    char other[64];
    struct peer peers[2];
} settings;

static struct config config;
static struct error error;

static int parse_other(const char *key, const char *value, void *target, struct error *unused) {
    snprintf(target, sizeof(settings.other), "%s:%s", key, value);
    return 0;
}

static int open_peer(const struct config_section *section, const char *name, void **target,
                     struct error *out) {
    struct peer *peers = *target;

    for (size_t i = 0; i < ARRAY_SIZE(settings.peers); i++)
        if (!peers[i].name || streq(peers[i].name, name)) {
            peers[i].name = name;
            *target = &peers[i];
            return 0;
        }
    return error_set(out, -E2BIG, "too many");
}

static const struct config_key main_keys[] = {
    {"rate", config_unsigned, offsetof(struct settings, rate)},
    {"waits", config_bool, offsetof(struct settings, waits)},
    {"title", config_string, offsetof(struct settings, title), .repeatable = true},
    {"flush_interval", config_duration, offsetof(struct settings, interval_ns)},
    {"size", config_size, offsetof(struct settings, size_bytes)},
    {"token_file", secret_read, offsetof(struct settings, token)},
    {0},
};
static const struct config_key peer_keys[] = {{"url", config_string, offsetof(struct peer, url)}, {0}};
static const struct config_section sections[] = {
    {"main", main_keys},
    {"labels", .offset = offsetof(struct settings, other), .parse_other = parse_other},
    {"peer", .more_keys = peer_keys, .offset = offsetof(struct settings, peers), .open = open_peer},
    {0},
};

static int reset(void **state) {
    config_done(&config);
    settings = (struct settings){0};
    error = (struct error){0};
    return 0;
}

static int parse(const char *text) {
    reset(NULL);
    return config_parse(&config, "f", text, strlen(text), sections, &settings, &error);
}

static void files_as_people_save_them(void **state) {
    static const char *const texts[] = {
        "[main]\nrate=7\nflush_interval=1.5s\ntitle=a b\n",
        "\xef\xbb\xbf[main]\r\nrate = 7\r\n\r\nflush_interval = 1500ms\r\ntitle = a b",
        "[main]\rrate = 7\rflush_interval = 1.5 S\rtitle = 'a b'\r",
        "  [ MAIN ]  ; note\n\tRate\t=\t7  \n    Flush-Interval = 0.025m # note\n  title = \"a b\" ; note\n",
        "# caf\xe9\n[main]\nrate: 7\n[main]\nflush_interval=1.5s\ntitle=x\ntitle=a b\n",
    };

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        assert_int_equal(parse(texts[i]), 0);
        assert_int_equal(settings.rate, 7);
        assert_int_equal(settings.interval_ns, 1500 * NS_PER_MS);
        assert_string_equal(settings.title, "a b");
    }
}

static void values(void **state) {
    assert_int_equal(parse("[main]\ntitle = \" a ; b # c \"\nwaits = On\nsize = 1.5 GiB\n"), 0);
    assert_string_equal(settings.title, " a ; b # c ");
    assert_true(settings.waits);
    assert_int_equal(settings.size_bytes, 1536 * MIB);

    assert_int_equal(parse("[main]\ntitle = a;b#c=d\nflush_interval = 365d\n[labels]\nMy-Key = V\n"), 0);
    assert_string_equal(settings.title, "a;b#c=d");
    assert_int_equal(settings.interval_ns, NS_PER_SEC * 86400 * 365);
    assert_string_equal(settings.other, "My-Key:V");

    assert_int_equal(parse("[main]\ntitle = ; nothing\n"), 0);
    assert_null(settings.title);
}

static void named_sections(void **state) {
    assert_int_equal(parse("[peer]\n[peer  EU-1]\nurl = b\n[peer]\nurl = a\n"), 0);
    assert_string_equal(settings.peers[0].url, "a");
    assert_string_equal(settings.peers[1].name, "eu-1");
    assert_string_equal(settings.peers[1].url, "b");
}

static void mistakes_name_line_and_cause(void **state) {
    static const char *const cases[][2] = {
        {"[main]\r\n\r\nrat = 1", "f:3: unknown key 'rat' in [main]; the nearest is 'rate'"},
        {"[main]\ntoken = hunter2", "f:2: unknown key 'token' in [main]; the nearest is 'token_file'"},
        {"[main]\nurl = x", "f:2: 'url' belongs under [peer]"},
        {"x = 1", "f:1: 'x' comes before any section, such as [main]"},
        {"\n[mian]\n", "f:2: unknown section [mian]; the nearest is [main]"},
        {"[main x]", "f:1: [main] takes no name"},
        {"[main", "f:1: expected [SECTION] alone on its line"},
        {"[peer ../x]", "f:1: a section's name is letters, digits, '_', '-' and '.'"},
        {"[peer a]\n[peer b]\n[peer c]", "f:3: too many"},
        {"[main]\nrate\nwaits = no", "f:2: expected KEY = VALUE, [SECTION] or a comment"},
        {"[main]\nrate", "f:2: expected KEY = VALUE, [SECTION] or a comment"},
        {"[main]\nrate = 1\n[main]\nrate = 2", "f:4: rate: already set on line 2"},
        {"[main]\ntitle = \"a", "f:2: title: the closing quote is missing"},
        {"[main]\nwaits = maybe", "f:2: waits: expected yes or no"},
        {"[main]\nsize = 64", "f:2: size: expected a size with its unit, such as 512K, 64M or 2G"},
        {"[main]\nrate\xc2\xa0= 1", "f:2: a no-break space: replace it with an ordinary one"},
        {"[main]\ntoken_file = hunter2",
         "f:2: token_file: expected the path of a file that holds the secret, or credential:NAME"},
        {"\xff\xfe[", "f is UTF-16; save it as UTF-8"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(parse(cases[i][0]), -EINVAL);
        assert_string_equal(error.message, cases[i][1]);
    }
}

static void long_lines(void **state) {
    CLEANUP(buffer_done) struct buffer text = {0};
    int longest = CONFIG_MAX_LINE_BYTES - (int)strlen("title=");

    buffer_printf(&text, "[main]\n#%09000d\ntitle=%0*d", 0, longest, 0);
    assert_int_equal(parse(text.data), 0);
    assert_int_equal(strlen(settings.title), longest);

    buffer_add_string(&text, "0");
    assert_int_equal(parse(text.data), -EINVAL);
    assert_string_equal(error.message, "f:3: longer than 4096 bytes");
}

static void secrets(void **state) {
    char path[] = "/tmp/flashlamp-secret-XXXXXX", source[64];
    AUTO_CLOSE int fd = mkstemp(path);

    assert_int_equal(secret_read(path, &settings.token, &error), -EINVAL);
    assert_int_equal(fd_write_all(fd, "\xef\xbb\xbf s3 cret\r\n", 13), 0);
    assert_int_equal(secret_read(path, &settings.token, &error), 0);
    assert_string_equal(settings.token.text, "s3 cret");

    settings.token.text[0] = '\0';
    setenv("CREDENTIALS_DIRECTORY", "/tmp", 1);
    snprintf(source, sizeof(source), "credential:%s", basename(path));
    assert_int_equal(secret_read(source, &settings.token, &error), 0);
    assert_string_equal(settings.token.text, "s3 cret");

    assert_int_equal(fd_write_all(fd, "more", 4), 0);
    assert_int_equal(secret_read(path, &settings.token, &error), -EINVAL);
    assert_null(strstr(error.message, "s3 cret"));
    unlink(path);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_as_people_save_them),
        cmocka_unit_test(values),
        cmocka_unit_test(named_sections),
        cmocka_unit_test(mistakes_name_line_and_cause),
        cmocka_unit_test(long_lines),
        cmocka_unit_test(secrets),
    };

    return cmocka_run_group_tests(tests, NULL, reset);
}
