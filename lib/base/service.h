/* SPDX-License-Identifier: MIT */
#pragma once

/* Talking to systemd, by the protocol of sd_notify(3). Without a service manager these do nothing. */

#include <stdint.h>

/* `state` is "READY=1", "WATCHDOG=1", "STOPPING=1"..., several of them on lines of their own. */
void service_notify(const char *state);

/* Says that a reload has begun; "READY=1" ends it. */
void service_notify_reloading(void);

/* How often to send "WATCHDOG=1": half of WatchdogSec=. 0 if nobody is watching. */
uint64_t service_watchdog_interval_ns(void);
