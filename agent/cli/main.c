/* SPDX-License-Identifier: MIT */
#include <stdio.h>
#include <stdlib.h>

#include "base/flags.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"record", command_record, "Profile the host, a process tree or a command, into a file"},
    {"agent", command_agent, "Profile for good, and send to a collector, Pyroscope, Parca or Arc Lamp"},
    {"request", command_request, "Send a request, and show where it spent its time"},
    {"top", command_top, "Watch functions, endpoints and requests in flight"},
    {"dump", command_dump, "Print what each busy PHP process is doing now"},
    {"report", command_report, "Merge, filter, compare and convert saved profiles"},
    {"check", command_check, "Say what can be profiled here, and the fix for what cannot"},
};

static void print_help(FILE *out) {
    fputs("Usage: flashlamp COMMAND [OPTION...]\n\n"
          "Profile PHP from the kernel, request by request, with nothing added to PHP.\n\nCommands:\n",
          out);
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        fprintf(out, "  %-9s %s\n", commands[i].name, commands[i].summary);
    fputs(
        "\n'flashlamp COMMAND --help' lists a command's options; 'flashlamp --version' prints the version.\n",
        out);
}

int main(int argc, char **argv) {
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (streq(argv[1], "--help") || streq(argv[1], "-h") || streq(argv[1], "help")) {
        print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (streq(argv[1], "--version")) {
        puts("flashlamp " FLASHLAMP_VERSION);
        return EXIT_SUCCESS;
    }

    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        if (streq(argv[1], commands[i].name))
            return commands[i].run(argc - 1, argv + 1);
    return log_error(EXIT_USAGE, "unknown command '%s'; see 'flashlamp --help'", argv[1]);
}
