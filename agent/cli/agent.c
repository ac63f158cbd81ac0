/* SPDX-License-Identifier: MIT */
#include "base/flags.h"
#include "cli/commands.h"
#include "daemon/daemon.h"

static void describe(const struct settings *settings) {
    if (settings->config_path)
        printf("%s is valid.\n", settings->config_path);
    else
        printf("There is no " DEFAULT_CONFIG_PATH ", so the defaults apply.\n");

    printf("  rate: %u Hz\n", settings->capture.rate_hz);
    for (size_t i = 0; i < settings->capture.layouts.n_items; i++) {
        const struct given_layout *given = &settings->capture.layouts.items[i];

        printf("  layout: PHP %s (module API %u%s)\n", given->release.name, given->release.module_api,
               given->is_thread_safe ? ", thread-safe" : "");
    }
    for (size_t i = 0; i < settings->destinations.size; i++) {
        const struct destination_options *destination = settings->destinations.items[i];

        printf("  %s: %s (detail: %s)\n", destination->name, destination->location,
               detail_name(destination->detail));
    }
    if (settings->listener.address)
        printf("  listen: %s\n", settings->listener.address);
    if (settings->capture.debug.header)
        printf("  debug header: %s (%s)\n", settings->capture.debug.header,
               settings->capture.debug.token ? "with a token" : "from anyone");
}

int command_agent(int argc, char **argv) {
    CLEANUP(settings_freep) struct settings *settings = NULL;

    if (settings_gather(argc, argv, &settings) < 0)
        return EXIT_USAGE;
    if (!settings) /* --help */
        return EXIT_SUCCESS;
    if (settings->check_only) {
        describe(settings);
        return EXIT_SUCCESS;
    }
    return daemon_run(TAKE_PTR(settings), argc, argv) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
