/* SPDX-License-Identifier: MIT */
/* The parsers of config.h. */

#include <errno.h>
#include <limits.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/parse.h"
#include "base/text.h"

struct unit {
    const char *names[4];
    uint64_t size;
};

int config_string(const char *value, void *field, struct error *error) {
    *(const char **)field = *value ? value : NULL;
    return 0;
}

int config_bool(const char *value, void *field, struct error *error) {
    static const char *const words[] = {"no", "yes", "off", "on", "false", "true", "0", "1"};

    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (strcasecmp(value, words[i]) == 0) {
            *(bool *)field = i % 2 == 1;
            return 0;
        }
    return error_set(error, -EINVAL, "expected yes or no");
}

int config_unsigned(const char *value, void *field, struct error *error) {
    uint64_t number;

    if (parse_u64(value, 0, UINT_MAX, &number) < 0)
        return error_set(error, -EINVAL, "expected a whole number from 0 to %u", UINT_MAX);
    *(unsigned *)field = (unsigned)number;
    return 0;
}

/* A decimal number and one of `units`. Only zero needs none. */
static int parse_quantity(const char *value, const struct unit *units, size_t n_units, uint64_t *ret) {
    size_t size = strspn(value, "0123456789.");
    const char *name = value + size + strspn(value + size, " \t");
    uint64_t billionths;
    char number[32];

    if (size >= sizeof(number))
        return -ERANGE;
    snprintf(number, sizeof(number), "%.*s", (int)size, value);
    if (parse_duration_ns(number, NS_PER_SEC, &billionths) < 0)
        return -EINVAL;
    if (billionths == 0 && !*name) {
        *ret = 0;
        return 0;
    }

    for (size_t i = 0; i < n_units; i++)
        for (size_t j = 0; j < ARRAY_SIZE(units[i].names) && units[i].names[j]; j++)
            if (strcasecmp(name, units[i].names[j]) == 0) {
                unsigned __int128 total = (unsigned __int128)billionths * units[i].size / NS_PER_SEC;

                if (total > INT64_MAX)
                    return -ERANGE;
                *ret = (uint64_t)total;
                return 0;
            }
    return -EINVAL;
}

int config_duration(const char *value, void *field, struct error *error) {
    static const struct unit units[] = {
        {{"ms"}, NS_PER_MS},
        {{"s", "sec", "second", "seconds"}, NS_PER_SEC},
        {{"m", "min", "minute", "minutes"}, 60 * NS_PER_SEC},
        {{"h", "hour", "hours"}, 3600 * NS_PER_SEC},
        {{"d", "day", "days"}, 86400 * NS_PER_SEC},
    };

    if (parse_quantity(value, units, ARRAY_SIZE(units), field) < 0)
        return error_set(error, -EINVAL, "expected a time with its unit, such as 500ms, 10s, 5m, 2h or 30d");
    return 0;
}

int config_period(const char *value, void *field, struct error *error) {
    int r = config_duration(value, field, error);

    if (r >= 0 && *(uint64_t *)field < NS_PER_MS)
        return error_set(error, -EINVAL, "expected at least 1ms");
    return r;
}

int config_size(const char *value, void *field, struct error *error) {
    static const struct unit units[] = {
        {{"B"}, 1},
        {{"K", "KB", "KiB"}, KIB},
        {{"M", "MB", "MiB"}, MIB},
        {{"G", "GB", "GiB"}, KIB * MIB},
        {{"T", "TB", "TiB"}, MIB * MIB},
    };

    if (parse_quantity(value, units, ARRAY_SIZE(units), field) < 0)
        return error_set(error, -EINVAL, "expected a size with its unit, such as 512K, 64M or 2G");
    return 0;
}

int config_readable_file(const char *value, void *field, struct error *error) {
    AUTO_FCLOSE FILE *file = fopen(value, "re");

    if (!file || (fgetc(file) == EOF && ferror(file)))
        return error_set(error, -EINVAL, "cannot read %s: %s", value, strerror(errno));
    *(const char **)field = value;
    return 0;
}
