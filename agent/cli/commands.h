/* SPDX-License-Identifier: MIT */
#pragma once

/* Each takes the command line from its own name on, and returns the exit status. */

int command_check(int argc, char **argv);
int command_record(int argc, char **argv);
int command_agent(int argc, char **argv);
int command_top(int argc, char **argv);
int command_dump(int argc, char **argv);
int command_report(int argc, char **argv);
int command_request(int argc, char **argv);
