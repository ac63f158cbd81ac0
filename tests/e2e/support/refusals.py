# SPDX-License-Identifier: MIT
"""For a PHP that cannot be profiled, and must not be missed in silence."""
import json

from .flashlamp import FLASHLAMP, Record
from .workload import use_cpu


def check_json(lab, *arguments):
    return json.loads(lab.run([FLASHLAMP, "check", "--json", *arguments], check=False).stdout)


def assert_refused_aloud(lab, command, reason, fix, listed_as="php"):
    """`check` names the file and the process, and `record` warns once. `command` prints a line and spins."""
    [found] = check_json(lab, command[0])["php"]
    assert not found["supported"] and reason in found["reason"] and fix in found["fix"]

    record = Record(lab, "-r", 999)
    for _ in range(2):
        process = lab.start(command)
        process.wait_for_output("\n")
        [found] = check_json(lab, "-p", process.pid)[listed_as]
        assert (found["path"], found["pids"]) == (str(command[0]), [process.pid]) and fix in found["fix"]
        record.process.wait_for_log(reason)
        use_cpu(process, 0.05)
        process.stop()

    record.process.stop()
    [line] = [line for line in record.process.stderr.splitlines() if reason in line]
    assert str(command[0]) in line and fix in line
