# SPDX-License-Identifier: MIT
"""`flashlamp record` as a command: its targets, files, messages and exit status."""
import json
import os
import pty
import pwd
import re
import shutil
import signal
import subprocess

import pytest

from support.flashlamp import FLASHLAMP, Record, record_command
from support.php import DEBIAN_PHP, Fpm
from support.pprof import Profile
from support.process import wait_for
from support.scripts import busy_script, script, work_of
from support.workload import use_cpu

NOBODY = pwd.getpwnam("nobody")


def forever(lab, name):
    path = script(lab, f"{name}.php", f"function work_{name}() {{ burn(60000); }} echo 'up'; work_{name}();")
    return DEBIAN_PHP.command(path)


def test_each_format_holds_the_same_work(lab):
    path = busy_script(lab, "job", 100)
    text = {suffix: record_command(lab, DEBIAN_PHP.command(path), "-r", "499", suffix=suffix)[1].read_text()
            for suffix in (".folded", ".speedscope.json", ".txt", ".html")}

    weights_us = [int(line.split()[-1]) for line in text[".folded"].splitlines()
                  if line.startswith(f"{path};work_job;burn")]
    assert sum(weights_us) == pytest.approx(100_000, rel=0.3)
    assert "work_job" in [frame["name"] for frame in json.loads(text[".speedscope.json"])["shared"]["frames"]]
    assert "work_job" in text[".txt"]
    assert text[".html"].lower().startswith("<!doctype html>")


def test_it_ends_with_the_file_the_samples_and_the_losses(lab):
    process = lab.run([FLASHLAMP, "record", *DEBIAN_PHP.command(busy_script(lab, "job", 100))], cwd=lab.dir)
    assert re.search(r"wrote flashlamp\.html: [1-9]\d* samples of 1 request in [\d.]+ s, 0 lost",
                     process.stderr)
    assert (lab.dir / "flashlamp.html").stat().st_size > 0


@pytest.mark.parametrize("code, status",
                         [("exit(0);", 0), ("exit(7);", 7), ("exec('kill -9 ' . getmypid());", 137)])
def test_the_commands_exit_status_is_passed_on(lab, code, status):
    process, output = record_command(lab, DEBIAN_PHP.command(script(lab, "a.php", f"burn(50); {code}")),
                                     "-r", "999", check=False)
    assert process.returncode == status
    assert Profile(output).total("burn") > 0


def test_a_missing_command_is_named(lab):
    process, _ = record_command(lab, ["no-such-program"], check=False)
    assert process.returncode == 127 and "cannot run no-such-program" in process.stderr


def test_under_sudo_the_command_runs_as_the_caller(lab):
    process, output = record_command(lab, ["sh", "-c", "id -u; id -G; echo $HOME"],
                                     env={"SUDO_UID": str(NOBODY.pw_uid), "SUDO_GID": str(NOBODY.pw_gid)})
    assert process.stdout.split() == [str(NOBODY.pw_uid), str(NOBODY.pw_gid), NOBODY.pw_dir]
    assert output.stat().st_uid == NOBODY.pw_uid


def test_a_binary_never_seen_before_is_sampled_from_its_first_call(lab):
    worker = shutil.copy(DEBIAN_PHP.cli, lab.dir / "worker")
    path = lab.write("job", f"#!{worker} -n\n<?php function first() {{ for ($i = 1e6; $i--;); }} first();")
    path.chmod(0o755)
    _, output = record_command(lab, [path], "-r", "2000")
    assert Profile(output).total("first") > 0


@pytest.mark.parametrize("output, message", [("missing/a.pprof", "No such file"), ("a.svg", r"\.folded")])
def test_a_bad_output_fails_before_the_command_runs(lab, output, message):
    process = lab.run([FLASHLAMP, "record", "-o", lab.dir / output, "--", "touch", lab.dir / "ran"],
                      check=False)
    assert process.returncode != 0 and re.search(message, process.stderr)
    assert "sampling" not in process.stderr and not (lab.dir / "ran").exists()


@pytest.mark.parametrize("flags, message", [
    (["-p", "4194305"], "there is no process 4194305"),
    (["-r", "0"], "from 1 to 10000"),
    (["-d", "soon"], "number of seconds"),
    (["--clock", "real"], "cpu or wall"),
    (["-p", "1", "true"], "either -p or a command"),
])
def test_a_mistake_is_named(lab, flags, message):
    process = lab.run([FLASHLAMP, "record", "-o", lab.dir / "a.txt", *flags], check=False)
    assert process.returncode != 0 and message in process.stderr
    assert not (lab.dir / "a.txt").exists()


def test_with_no_php_it_says_what_it_looked_for(lab):
    impostor = lab.start([shutil.copy(shutil.which("sleep"), lab.dir / "php"), "60"])
    process = lab.run([FLASHLAMP, "record", "-p", impostor.pid, "-d", "0.1", "-o", lab.dir / "a.txt"],
                      check=False)
    assert process.returncode == 1
    assert f"found no PHP in process {impostor.pid}" in process.stderr
    assert "executor_globals" in process.stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, None], ids=["SIGINT", "SIGTERM", "exit"])
def test_p_means_descendants_and_no_others_and_any_ending_keeps_the_result(lab, ending):
    outsider, insider = lab.start(forever(lab, "outside")), lab.start(forever(lab, "inside"))
    for process in (outsider, insider):
        process.wait_for_output("up")
    record = Record(lab, "-r", "499", pid=insider.pid)
    use_cpu(insider, 0.1)

    if ending:
        record.process.send_signal(ending)
    else:
        insider.stop()
    assert record.process.wait() == 0
    assert work_of(Profile(record.output)) == {"inside"}


def test_sigterm_reaches_the_command(lab):
    output = lab.dir / "a.pprof"
    process = lab.start([FLASHLAMP, "record", "-r", "499", "-o", output, "--", *forever(lab, "job")])
    process.wait_for_output("up")
    assert process.stop() == 128 + signal.SIGTERM
    assert Profile(output).samples


def test_a_terminal_shows_progress(lab):
    fpm = Fpm(lab, workers=2)
    wait_for(lambda: len(fpm.workers()) == 2, "the workers")
    reader, terminal = pty.openpty()
    lab.callback(os.close, reader)
    lab.callback(os.close, terminal)
    subprocess.run([FLASHLAMP, "record", "-p", str(fpm.pid), "-d", "0.6", "-o", lab.dir / "a.txt"],
                   stderr=terminal, check=True, timeout=60)
    assert b"3 PHP processes  (Ctrl-C to finish)" in os.read(reader, 65536)


@pytest.mark.parametrize("command", ["record", "top", "dump", "check", "agent"])
def test_a_second_process_is_refused_rather_than_dropped(lab, command):
    first, second = (lab.start(["sleep", "inf"]).pid for _ in range(2))
    result = lab.run([FLASHLAMP, command, "-p", first, "-p", second], check=False, cwd=lab.dir)
    assert result.returncode == 2 and f"takes one PID, but got '{first}' and '{second}'" in result.stderr


def test_the_commands_own_file_is_never_the_output(lab):
    data = lab.write("data.txt", "precious")
    result = lab.run([FLASHLAMP, "record", "-o", data, "--", "cat", data], check=False)
    assert result.returncode == 1 and "both an input and the output" in result.stderr
    assert data.read_text() == "precious"
