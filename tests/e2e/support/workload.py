# SPDX-License-Identifier: MIT
"""One small script with a known stack, for tests of where PHP runs rather than of what it does."""
from .engine import PRELUDE
from .php import DEBIAN_PHP
from .process import cpu_seconds

SCRIPT = PRELUDE + """
    function c() { burn(30); } function b() { c(); } function a() { b(); }
    echo PHP_MAJOR_VERSION, '.', PHP_MINOR_VERSION, '.', PHP_RELEASE_VERSION, "\\n";
    a();
    while (isset($argv[1])) a();"""


def write_workload(lab, name="abc.php"):
    """It prints PHP's version, and on the command line runs for good if it is given an argument."""
    return lab.write(name, SCRIPT)


def assert_profiled(profile, **labels):
    """The samples with these labels have the workload's stack, and no other way to burn()."""
    stacks = {stack[1:stack.index("burn")] for stack in profile.stacks("burn", **labels)}
    assert stacks == {("a", "b", "c")}, {frozenset(sample.labels.items()) for sample in profile.samples}


def serve(server, script, request_id):
    """Requests the workload, and returns the labels that its samples must have."""
    response = server.request(script, headers={"X-Request-Id": request_id})
    assert response.status == 200, response.text
    return {"request_id": request_id, "php_version": response.text.strip()}


def spinner(lab, name, *wrapper):
    """A PHP that stays in the function `name` for good."""
    process = lab.start([*wrapper, *DEBIAN_PHP.command("-r", f"function {name}() {{ echo 'go'; for (;;); }}"
                                                             f"{name}();")])
    process.wait_for_output("go")
    return process


def use_cpu(process, seconds=0.2):
    """Waits until a process has run for this much longer."""
    until = cpu_seconds(process.pid) + seconds
    process.wait_until(lambda: cpu_seconds(process.pid) >= until, "more CPU time")
