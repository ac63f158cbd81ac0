# SPDX-License-Identifier: MIT
"""What `flashlamp record` writes, as other tools read it."""
import json
import os
import re

import pytest

from support.flashlamp import FLASHLAMP, Record, record_command
from support.php import Fpm
from support.pprof import Profile

SPIN = r"""
function spin() {
    for ($end = cpu_seconds() + 0.03; cpu_seconds() < $end;) for ($i = 0; $i < 10000; $i++);
}
function cpu_seconds() {
    $usage = getrusage();
    return $usage['ru_utime.tv_sec'] + $usage['ru_utime.tv_usec'] / 1e6;
}
"""

SITE = r"""<?php
namespace Shop;
""" + SPIN + r"""
class Cart {
    static function total() {
        spin(); // the line that -list blames
    }
}
function checkout() { Cart::total(); usleep(20000); }
function search() {
    (function () { spin(); })();
    (function () { spin(); })();
}
isset($_GET['checkout']) ? checkout() : search();
"""


@pytest.fixture(scope="module", params=["cpu", "wall"])
def recording(request, module_lab):
    script = module_lab.write("index.php", SITE)
    fpm = Fpm(module_lab)
    record = Record(module_lab, "-r", 999, "--clock", request.param, pid=fpm.pid)
    for name in "checkout", "search":
        assert fpm.request(script, f"/index.php?{name}", {"X-Request-Id": f"id-{name}"}).status == 200
    return request.param, record.stop()


def go_pprof(lab, *arguments):
    process = lab.run(["go", "tool", "pprof", *arguments], timeout_s=300, env={"PPROF_TMPDIR": str(lab.dir)})
    assert process.stderr == ""
    return process.stdout


def test_pprof_suits_the_strictest_readers(recording):
    clock, path = recording
    profile = Profile(path)
    raw = profile.raw

    count = "samples" if clock == "cpu" else "waits"
    assert profile.sample_types == {count: "count", clock: "nanoseconds"} and profile.default_type == clock
    assert raw.time_nanos > 0 and raw.duration_nanos > 0 and raw.period == 10**9 // 999
    for table in raw.mapping, raw.function, raw.location:
        assert [item.id for item in table] == list(range(1, len(table) + 1))
    assert all(sample.value > 0 for sample in profile.samples)
    assert ("[blocked]" in profile.functions()) == (clock == "wall")


def test_go_tool_pprof(recording, lab):
    clock, path = recording

    top = go_pprof(lab, "-top", "-nodefraction=0", path)
    assert f"Type: {clock}" in top and r"Shop\Cart::total" in top
    assert len(set(re.findall(r"\{closure:\S+\(\d+\)\}", top))) == 2

    focused = go_pprof(lab, "-top", "-tagfocus=request_id=id-search", path)
    assert r"Shop\search" in focused and r"Shop\checkout" not in focused

    listing = go_pprof(lab, "-list=Cart::total", path)
    assert re.search(r"[\d.]+m?s +\d+: +spin\(\); // the line that -list blames", listing)


# Each pair differs only in bytes that some format cannot hold.
AWKWARD_NAMES = [b"caf\xe9", b"caf\xe8", "caf\ufffdE9".encode(), b"f" * 1000 + b"a", b"f" * 1000 + b"b"]
AWKWARD_FOLDERS = [b"a;b", b"a\nb", b"a\rb", b"a\x1b[2Jb", b"a\xffb", b'a"\\b', b"<!--<script>", b"a b 1"]


@pytest.fixture(scope="module")
def awkward(module_lab, php):
    """A profile in which each awkward name calls spin()."""
    script = b"<?php" + SPIN.encode()
    for name in AWKWARD_NAMES:
        script += b"function %s() { spin(); } %s();\n" % (name, name)
    script += b"(new class { function run() { spin(); } })->run();\n" * 2
    for name in AWKWARD_FOLDERS:
        path = module_lab.write(f"{os.fsdecode(name)}/part.php", "<?php spin();")
        script += b"include hex2bin('%s');\n" % os.fsencode(path).hex().encode()
    return record_command(module_lab, php.command(module_lab.write("awkward.php", script)), "-r", 999)[1]


def test_any_bytes_stay_valid_and_distinct_in_every_format(awkward, lab):
    def convert(suffix):
        lab.run([FLASHLAMP, "report", "-o", lab.dir / f"out{suffix}", awkward])
        text = (lab.dir / f"out{suffix}").read_bytes().decode()
        assert suffix == ".html" or not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", text)
        return text

    def callers(stacks):
        return {stack[stack.index("spin") - 1] for stack in stacks if "spin" in stack}

    expected = callers(Profile(awkward).stacks())
    assert len(expected) == len(AWKWARD_NAMES) + 2 + len(AWKWARD_FOLDERS)
    traces = go_pprof(lab, "-traces", awkward)
    assert all(f" {name}\n" in traces for name in expected)

    lines = [line.split(" ") for line in convert(".folded").splitlines()]
    assert all(len(line) == 2 and int(line[1]) > 0 for line in lines)
    escaped = {name.replace(";", "\ufffd3B") for name in expected}
    assert callers(line[0].split(";") for line in lines) == escaped

    document = json.loads(convert(".speedscope.json"))
    names = [frame["name"] for frame in document["shared"]["frames"]]
    stacks = document["profiles"][0]["samples"]
    assert callers([names[index] for index in stack] for stack in stacks) == expected

    text = convert(".txt")
    assert all(f" {name}\n" in text for name in expected)
    assert "<!--<script>" not in convert(".html")
