/* SPDX-License-Identifier: MIT */
#include "profile/amount.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/macro.h"

struct amount amount_of_time(uint64_t time_ns) {
    static const struct {
        const char *name;
        uint64_t ns;
        double below; /* where the next unit takes over */
    } units[] = {
        {"us", NS_PER_US, 999.5},      {"ms", NS_PER_MS, 999.5}, {"s", NS_PER_SEC, 999.5},
        {"min", 60 * NS_PER_SEC, 120}, {"h", 3600 * NS_PER_SEC},
    };
    struct amount amount = {"0"};
    size_t unit = 0;
    double value;

    if (time_ns == 0)
        return amount;
    while ((value = (double)time_ns / (double)units[unit].ns) >= units[unit].below &&
           unit + 1 < ARRAY_SIZE(units))
        unit++;
    snprintf(amount.text, sizeof(amount.text), "%.*f %s", (value < 9.995) + (value < 99.95), value,
             units[unit].name);
    return amount;
}

struct amount amount_of(const struct profile *profile, uint64_t time_ns) {
    struct amount amount;

    if (!profile_times(profile)->counts_only)
        return amount_of_time(time_ns);
    snprintf(amount.text, sizeof(amount.text), "%" PRIu64, time_ns / NS_PER_US);
    return amount;
}
