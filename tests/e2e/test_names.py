# SPDX-License-Identifier: MIT
"""Frames that differ have different names, names are never stale, and any bytes make valid output."""
import json
import os

import pytest
from pytest import approx

from support.engine import PRELUDE, RATE_HZ, escaped, frame_name, profile_script, split
from support.flashlamp import FLASHLAMP, Agent, Collector, Record
from support.php import Cgi
from support.pprof import Profile


@pytest.mark.alone
def test_methods_and_closures_stay_apart(lab, php):
    profile, _ = profile_script(lab, php, """
        class A { function handle() { burn(90); } }
        class B { function handle() { burn(30); } }
        class Base { function inherited() { burn(5); } } class Child extends Base {}
        trait Mixin { function mixed() { burn(5); } } class User { use Mixin; }
        class Owner { function run() {
            (function () { burn(90); })();
            (function () { burn(30); })();
        } }
        (new A)->handle(); (new B)->handle(); (new Child)->inherited(); (new User)->mixed();
        (new Owner)->run();""")
    closures = [f"{{closure:{lab.dir}/main.php({line})}}" for line in (7, 8)]
    assert split(profile, "A::handle", "B::handle") == approx([75, 25], abs=3)
    assert split(profile, *closures) == approx([75, 25], abs=3)
    assert {"Base::inherited", "User::mixed"} <= profile.functions()


def release(name):
    """Every release has the same shape and the same lengths, so PHP puts it at the same addresses."""
    return PRELUDE + f"""
        class Class_{name} {{ static function method_{name}() {{ burn(4); }} }}
        function function_{name}() {{ Class_{name}::method_{name}(); }}
        function_{name}();"""


def assert_each_request_has_its_own_names(profile, names):
    for number, name in enumerate(names):
        seen = {frame for frame in profile.functions(request_id=f"r{number}")
                if frame.startswith(("Class_", "function_"))}
        assert seen == {f"function_{name}", f"Class_{name}::method_{name}"}


def test_names_are_not_stale_when_the_heap_is_reused(lab, php):
    server, names = Cgi(lab, php), ["aaa", "bbb"] * 10
    record = Record(lab, "-r", RATE_HZ, pid=server.pid)
    for number, name in enumerate(names):
        server.request(lab.write(f"{name}.php", release(name)), headers={"X-Request-Id": f"r{number}"})
    assert_each_request_has_its_own_names(record.profile(), names)


def test_names_are_not_stale_after_opcache_reset(lab, php):
    server = Cgi(lab, php, opcache=True, ini={"opcache.validate_timestamps": 0})
    reset = lab.write("reset.php", "<?php echo opcache_get_status()['opcache_statistics']['manual_restarts'];"
                                   "opcache_reset();")
    record, names = Record(lab, "-r", RATE_HZ, pid=server.pid), []
    for n_restarts, name in enumerate(["aaa", "bbb", "ccc", "aaa"]):
        script = lab.write("index.php", release(name))
        for _ in range(3):
            server.request(script, headers={"X-Request-Id": f"r{len(names)}"})
            names.append(name)
        assert server.request(reset).text == str(n_restarts)
    assert_each_request_has_its_own_names(record.profile(), names)


LONG = b"n" * 999
AWKWARD_FUNCTIONS = [b"caf\xe9", b"caf\xe8", "café".encode(), "caf\ufffdE9".encode(), LONG + b"a",
                     LONG + b"b", LONG * 3 + b"a", LONG * 3 + b"b"]
AWKWARD_FILES = [b"a;b\nc.php", b"a;b c.php", b"a:b c.php", b"<script>\"'\\\x1b[2J.php"]
N_AWKWARD = len(AWKWARD_FUNCTIONS) + len(AWKWARD_FILES) + 2


def request_awkward_script(lab, server):
    text = PRELUDE.encode()
    for name in AWKWARD_FUNCTIONS:
        text += b"function %s() { burn(4); } %s();\n" % (name, name)
    for name in AWKWARD_FILES:
        lab.write(os.fsdecode(name), "<?php burn(4);")
        text += b"require __DIR__ . '/' . hex2bin('%s');\n" % name.hex().encode()
    text += b"(new class { function m() { burn(4); } })->m();" * 2
    response = server.request(lab.write(os.fsdecode(b"entr\xe9e.php"), text), params={
        "HTTP_X_REQUEST_ID": b"id\xff\x1b;<b>", "HTTP_HOST": b"h\xf4te\n", "SERVER_NAME": b"h\xf4te\n",
        "REQUEST_URI": b"/\xc0\xaf?action=\x80"})
    assert (response.status, response.body) == (200, b"")


def callers_of_burn(stacks):
    return {stack[stack.index("burn") - 1] for stack in stacks if "burn" in stack}


def test_any_bytes_give_valid_output_in_every_format(lab, php):
    server = Cgi(lab, php)
    record = Record(lab, "-r", RATE_HZ, pid=server.pid)
    request_awkward_script(lab, server)
    recorded = record.stop()

    profile = Profile(recorded)
    names = callers_of_burn(profile.stacks())
    assert len(names) == N_AWKWARD
    assert {escaped(name) for name in AWKWARD_FUNCTIONS if len(name) <= 1000} <= names
    assert {f"{lab.dir}/{frame_name(name)}" for name in AWKWARD_FILES} <= names
    assert profile.label_values("entry") == {escaped(b"entr\xe9e.php")}
    assert all(text.isprintable() for text in profile.strings)

    def convert(suffix):
        lab.run([FLASHLAMP, "report", "-o", lab.dir / f"out{suffix}", recorded])
        return (lab.dir / f"out{suffix}").read_bytes().decode()

    folded = [line.rpartition(" ") for line in convert(".folded").splitlines()]
    assert all(weight.isdigit() for _, _, weight in folded)
    assert len(callers_of_burn(stack.split(";") for stack, _, _ in folded)) == N_AWKWARD
    assert names <= {frame["name"] for frame in json.loads(convert(".speedscope.json"))["shared"]["frames"]}
    assert convert(".txt").replace("\n", "").isprintable()
    assert "<script>\"'" not in convert(".html")


def test_the_collector_takes_any_bytes(lab, php):
    server, collector = Cgi(lab, php), Collector(lab)
    agent = Agent(lab, "-r", RATE_HZ, collector=collector, pid=server.pid)
    request_awkward_script(lab, server)
    agent.stop()
    profile = collector.wait_for_profile(entry=escaped(b"entr\xe9e.php"))
    assert len(callers_of_burn(profile.stacks())) == N_AWKWARD
