# SPDX-License-Identifier: MIT
"""FrankenPHP as it is released: static, stripped, and perhaps packed with UPX."""
import os
import shutil

import pytest

from support.flashlamp import FLASHLAMP, Record
from support.frankenphp import FrankenPhp
from support.matrix import built
from support.refusals import assert_refused_aloud, check_json
from support.workload import assert_profiled, serve, write_workload


def static(name):
    return built("frankenphp-static") / "bin" / name


def busy(lab, program):
    return [program, "php-cli", write_workload(lab), "forever"]


def test_one_that_exports_its_symbols_is_profiled(lab):
    script = write_workload(lab)
    server = FrankenPhp(lab, lab.dir, program=static("frankenphp"), ini={"auto_globals_jit": 0})
    [found] = check_json(lab, "-p", server.pid)["php"]
    assert {"sapi": "frankenphp", "thread_safe": True, "supported": True}.items() <= found.items()

    record = Record(lab, "-r", 999)
    labels = serve(server, f"/{script.name}", "one")
    assert_profiled(record.profile(), **labels)


def test_check_names_frankenphp_by_its_library(lab):
    screen = lab.run([FLASHLAMP, "check", "-p", FrankenPhp(lab, lab.dir).pid]).stdout
    assert "(thread-safe), FrankenPHP  " in screen and "libphp" in screen and "auto_globals_jit=0" in screen


@pytest.mark.parametrize("name, reason, fix", [
    ("frankenphp-stripped", "stripped of all its symbols", "Docker image"),
    ("frankenphp-upx", "packed with UPX", "upx -d"),
], ids=["stripped", "packed"])
def test_one_that_hides_them_is_named(lab, name, reason, fix):
    assert_refused_aloud(lab, busy(lab, static(name)), reason, fix)


def test_a_packed_server_is_known_by_its_threads_under_any_name(lab):
    program = shutil.copy(static("frankenphp-upx"), lab.dir / "shop")
    FrankenPhp(lab, lab.dir, program=program)
    [found] = check_json(lab, "-p", os.getpid())["php"]
    assert found["path"] == str(program) and found["reason"].startswith("packed with UPX")
    Record(lab).process.wait_for_log(f"not profiling {program}.*upx -d")


def test_a_packed_program_that_gives_no_sign_is_listed_apart(lab):
    program = shutil.copy(static("frankenphp-upx"), lab.dir / "job")
    assert_refused_aloud(lab, busy(lab, program), "packed with UPX", "upx -d", listed_as="packed")
