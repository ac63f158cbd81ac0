# SPDX-License-Identifier: MIT
"""Pieces of PHP that tests build their scripts from."""

# Spins for so much CPU time, however busy the machine is. The clock is read rarely, so it hardly shows.
BURN = """
function cpu_ms() {
    $u = getrusage();
    return ($u['ru_utime.tv_sec'] + $u['ru_stime.tv_sec']) * 1e3
        + ($u['ru_utime.tv_usec'] + $u['ru_stime.tv_usec']) / 1e3;
}
function burn($ms) {
    for ($end = cpu_ms() + $ms; cpu_ms() < $end;) {
        for ($i = 0; $i < 20000; $i++);
    }
}
"""

# Says that it has got this far, then waits for the test to create the file "$gate.open".
HOLD = """
function hold($gate) {
    touch("$gate.reached");
    while (!file_exists("$gate.open")) {
        usleep(5000);
    }
}
"""


def script(lab, name, code):
    """A file with `code`, and the functions above."""
    return lab.write(name, f"<?php {code}\n{BURN}{HOLD}")


def busy_script(lab, name, milliseconds=20):
    """NAME.php, whose time is all under the function work_NAME. It never mentions $_SERVER."""
    return script(lab, f"{name}.php", f"function work_{name}() {{ burn({milliseconds}); }} work_{name}();")


def work_of(profile, **labels):
    """The NAMEs of the work_NAME functions in a profile."""
    return {name.removeprefix("work_") for name in profile.functions(**labels) if name.startswith("work_")}
