# SPDX-License-Identifier: MIT
"""PHP is known by what it is, whatever it is called; what is not understood is refused aloud."""
import shutil

import pytest

from support.flashlamp import Record
from support.imitation import UNSUPPORTED, imitate_php
from support.matrix import PHPS
from support.php import DEBIAN_PHP, Fpm
from support.refusals import assert_refused_aloud
from support.servers import Apache
from support.workload import assert_profiled, serve, use_cpu, write_workload


def test_every_version_at_once(lab):
    script = write_workload(lab)
    early = [lab.start(php.command(script, "forever")) for php in PHPS]
    versions = [process.wait_for_output(r".+\n")[0].strip() for process in early]
    record = Record(lab, "-r", 999)
    for process in early:
        use_cpu(process, 0.1)
    profile = record.profile()
    assert profile.label_values("php_version") == set(versions)
    for version in versions:
        assert_profiled(profile, php_version=version)


def test_php_is_recognised_whatever_its_name(lab):
    script = write_workload(lab)
    worker = shutil.copy(DEBIAN_PHP.cli, lab.dir / "worker")
    false_php = shutil.copy(shutil.which("sha256sum"), lab.dir / "php")
    record = Record(lab, "-r", 999)
    expected = [serve(Fpm(lab), script, "fpm"), serve(Apache(lab, lab.dir), f"/{script.name}", "apache")]
    for process in (lab.start([worker, "-n", write_workload(lab, "renamed.php"), "forever"]),
                    lab.start([false_php, "/dev/zero"])):
        use_cpu(process, 0.3)
        process.stop()

    profile = record.profile()
    for labels in (*expected, {"entry": "renamed.php"}):
        assert_profiled(profile, **labels)
    assert profile.total() - profile.total("burn") < 0.2e9
    assert str(false_php) not in record.process.stderr


@pytest.mark.parametrize("kind", ["zts", "debug", "past"])
def test_an_unsupported_build_is_reported_once_and_gives_no_frames(lab, kind):
    differences, reason = UNSUPPORTED[kind]
    program = imitate_php(lab, kind, **differences)
    before = lab.start([program])
    record = Record(lab, "-r", 999)
    for process in (before, lab.start([program]), lab.start([program])):
        use_cpu(process, 0.05)
    lab.run(DEBIAN_PHP.command(write_workload(lab)))

    profile = record.profile()
    [line] = [line for line in record.process.stderr.splitlines() if reason in line]
    assert str(program) in line
    assert not profile.select(php_version=differences.get("version", "8.2.99"))


def test_a_php_with_no_symbols_is_named_once(lab):
    content = bytearray(DEBIAN_PHP.cli.read_bytes())
    content[40:48], content[60:64] = bytes(8), bytes(4)  # no sections, as sstrip leaves a file
    program = lab.write("worker", bytes(content))
    program.chmod(0o755)
    assert_refused_aloud(lab, [program, "-n", write_workload(lab), "forever"], "stripped of all its symbols",
                         "--no-strip")
