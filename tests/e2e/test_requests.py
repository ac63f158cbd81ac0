# SPDX-License-Identifier: MIT
"""Which request a sample belongs to, whatever PHP's settings hide."""
import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

from support.flashlamp import Record, record_command
from support.matrix import require
from support.php import Cgi, Fpm
from support.pprof import Profile
from support.scripts import busy_script, script, work_of

LIMITS = {
    "time_limit": {"max_execution_time": 30, "max_input_time": 60},
    "input_limit_only": {"max_execution_time": 0, "max_input_time": 60},
    "no_limits": {"max_execution_time": 0, "max_input_time": -1},
}
TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"
GENERATED = re.compile("[0-9a-f]{32}")


def serve(lab, php, workers=1, **settings):
    """FPM where this PHP has it."""
    return (Fpm if php.fpm else Cgi)(lab, php, workers=workers, **settings)


def ids_of(profile, function):
    return {sample.labels.get("request_id") for sample in profile.select(function)}


@pytest.mark.parametrize("opcache", [False, True], ids=["no_opcache", "opcache"])
@pytest.mark.parametrize("limits", LIMITS)
def test_each_id_holds_only_its_own_functions(lab, php, limits, opcache):
    names = ["aa", "bb", "cc"]
    paths = {name: busy_script(lab, name, 12) for name in names}
    server = serve(lab, php, workers=3, ini=LIMITS[limits], opcache=opcache)
    record = Record(lab, "-r", "999", pid=server.pid)

    def client(number):
        """Two clients keep their connections, and so their workers; two share the third."""
        with server.connect() if number < 2 else nullcontext(server) as target:
            for i in range(9):
                name = names[(number + i) % 3]
                target.request(paths[name], headers={"X-Request-Id": f"{name}-{number}-{i}"})
                yield f"{name}-{number}-{i}"

    with ThreadPoolExecutor(4) as clients:
        ids = [one for some in clients.map(list, map(client, range(4))) for one in some]

    profile = record.profile()
    assert profile.label_values("request_id") == set(ids)
    for request_id in ids:
        assert work_of(profile, request_id=request_id) == {request_id[:2]}
    assert None not in ids_of(profile, "burn")
    assert ("durations are approximate" in record.process.stderr) == (limits == "no_limits")


@pytest.mark.parametrize("limits", LIMITS)
def test_nothing_carries_over_to_a_request_with_no_id(lab, php, limits):
    """The two requests differ in nothing but that header, and follow each other on one connection."""
    path = script(lab, "same.php", """
        function work_named() { burn(10); }
        function work_nameless() { burn(10); }
        getenv('HTTP_X_REQUEST_ID') ? work_named() : work_nameless();""")
    server = serve(lab, php, ini=LIMITS[limits])
    record = Record(lab, "-r", "999", pid=server.pid)
    with server.connect() as connection:
        for i in range(10):  # all sent ahead, so that the worker never pauses between them
            connection.send(path, headers={"X-Request-Id": f"id-{i}"}).send(path)
        for _ in range(20):
            connection.receive()

    profile = record.profile()
    assert ids_of(profile, "work_named") == {f"id-{i}" for i in range(10)}
    generated = ids_of(profile, "work_nameless")
    assert len(generated) == 10 and all(map(GENERATED.fullmatch, generated))


@pytest.mark.parametrize("opcache", [False, True], ids=["no_opcache", "opcache"])
def test_waits_keep_their_request_as_the_limits_change_from_one_to_the_next(lab, php, opcache):
    """Every kind of limit follows every other, with no pause and hardly a tick to show where one ends."""
    require(php, server="fpm")  # it alone takes settings from a request
    kinds = {**LIMITS, "script_limit_only": {"max_execution_time": 30, "max_input_time": -1},
             "negative": {"max_execution_time": -1, "max_input_time": -1}, "lifted": LIMITS["time_limit"]}
    order = [kind for pair in itertools.product(kinds, repeat=2) for kind in pair]
    server = Fpm(lab, php, opcache=opcache)
    record = Record(lab, "-r", "1", "--clock", "wall", pid=server.pid)
    paths = [script(lab, f"r{i}.php", f"""
        function work_r{i}() {{ usleep(1000); }}
        work_r{i}(); {"set_time_limit(0);" * (kind == "lifted")} work_r{i}();""")
             for i, kind in enumerate(order)]
    with server.connect() as connection:
        for i, kind in enumerate(order):
            settings = "\n".join(f"{key}={value}" for key, value in kinds[kind].items())
            connection.send(paths[i], headers={"X-Request-Id": f"r{i}"}, params={"PHP_VALUE": settings})
        for _ in order:
            connection.receive()

    profile = record.profile()
    for i, kind in enumerate(order):
        assert ids_of(profile, f"work_r{i}") == {f"r{i}"}, f"{kind} after {order[i - 1]}"


@pytest.mark.parametrize("limits", LIMITS)
def test_the_id_lasts_through_every_way_of_ending(lab, php, limits):
    endings = {
        "shutdown": "register_shutdown_function('work');",
        "destructor": "class Last { function __destruct() { work(); } } $last = new Last; $also = $last;",
        "output": "ob_start(function ($text) { work(); return $text; }); echo 'x';",
        "exit": "register_shutdown_function('work'); exit(1);",
        "fatal": "register_shutdown_function('work'); no_such_function();",
        "memory": "register_shutdown_function('work'); ini_set('memory_limit', '8M'); $x = range(0, 1e7);",
        "relimit": "burn(3); set_time_limit(20); burn(3); set_time_limit(0); work();",
    }
    if php.fpm:
        endings["finished"] = "echo 'done'; fastcgi_finish_request(); work();"
    server = serve(lab, php, ini=LIMITS[limits])
    record = Record(lab, "-r", "999", pid=server.pid)
    for name, code in endings.items():
        path = script(lab, f"{name}.php",
                      f"function work() {{ work_{name}(); }} function work_{name}() {{ burn(15); }} {code}")
        server.request(path, headers={"X-Request-Id": name})
    server.request(busy_script(lab, "next"), headers={"X-Request-Id": "next"})

    profile = record.profile()
    for name in (*endings, "next"):
        assert ids_of(profile, f"work_{name}") == {name}
    assert f"of {len(endings) + 1} requests" in record.process.stderr


def test_the_id_comes_from_the_first_source_that_has_one(lab, php):
    traceparent = {"traceparent": f"00-{TRACE_ID}-00f067aa0ba902b7-01"}
    cases = {
        "header": ({"X-Request-Id": "mine", **traceparent}, {"UNIQUE_ID": "apache"}),
        "unique": ({"X-Request-Id": "", **traceparent}, {"UNIQUE_ID": "apache"}),
        "trace": (traceparent, {}),
        "malformed": ({"traceparent": f"00-{'0' * 32}-00f067aa0ba902b7-01"}, {}),
        "crowded": ({"X-Request-Id": "needle", **{f"X-Re{i:03}-Id": "hay" * 50 for i in range(300)}}, {}),
    }
    server = serve(lab, php)
    record = Record(lab, "-r", "999", pid=server.pid)
    for name, (headers, params) in cases.items():
        server.request(busy_script(lab, name), headers=headers, params=params)

    profile = record.profile()
    found = {name: ids_of(profile, f"work_{name}").pop() for name in cases}
    generated = found.pop("malformed")
    assert GENERATED.fullmatch(generated) and generated != "0" * 32
    assert found == {"header": "mine", "unique": "apache", "trace": TRACE_ID, "crowded": "needle"}


def test_labels_describe_the_request_and_hold_no_secret(lab, php):
    server = serve(lab, php)
    record = Record(lab, "-r", "999", pid=server.pid)
    server.request(busy_script(lab, "api"), "/api.php?token=hunter2&action=query", method="POST",
                   body=b"hunter2",
                   headers={"X-Request-Id": "r", "Host": "wiki.example.org", "Cookie": "session=hunter2"})

    profile = record.profile()
    assert profile.select("work_api")[0].labels.items() >= {
        "request_id": "r", "entry": "api.php", "endpoint": "/api.php?action=query", "method": "POST",
        "vhost": "wiki.example.org", **({"pool": "www"} if php.fpm else {})}.items()
    assert not any("hunter2" in text for text in profile.strings)


def test_a_nul_ends_a_field_and_shifts_no_other(lab, php):
    server = serve(lab, php)
    record = Record(lab, "-r", "999", pid=server.pid)
    ids = ["x" * size for size in (1, 7, 8, 9, 62, 63, 64, 65)]
    for request_id in ids:
        server.request(busy_script(lab, "a"), headers={"X-Request-Id": request_id})
        server.request(busy_script(lab, "a"), headers={"X-Request-Id": f"y{request_id}\0\0\0\0evil"})

    profile = record.profile()
    assert ids_of(profile, "work_a") == {*ids, *(f"y{request_id}" for request_id in ids)}
    assert profile.label_values("vhost") == {"localhost"}


def test_a_cli_run_is_one_request_with_its_start_up_and_its_forks(lab, php):
    can_fork = "pcntl" in php.built_in_extensions
    path = script(lab, "job.php", """
        function work_parent() { burn(30); set_time_limit(10); burn(30); }
        function work_child() { burn(30); }
        work_parent();
        if (function_exists('pcntl_fork')) { pcntl_fork() ? pcntl_wait($status) : work_child(); }""")
    _, output = record_command(lab, ["sh", "-c", '"$@"; "$@"', "sh", *php.command(path)], "-r", "999")

    profile = Profile(output)
    ids = profile.label_values("request_id")
    assert len(ids) == 2 and profile.label_values("entry") == {"job.php"}
    for request_id in ids:
        assert work_of(profile, request_id=request_id) == ({"parent", "child"} if can_fork else {"parent"})
        assert profile.total("[engine]", request_id=request_id) > 0


def test_a_cli_run_takes_its_id_from_the_environment(lab, php):
    _, output = record_command(lab, php.command(busy_script(lab, "job")), "-r", "999",
                               env={"LONG": "x" * 5000, "HTTP_X_REQUEST_ID": "nightly-7", "HTTP_HOST": "no"})
    profile = Profile(output)
    assert ids_of(profile, "work_job") == {"nightly-7"}
    assert not profile.label_values("vhost")
