# SPDX-License-Identifier: MIT
"""The programs on Debian 12's kernel, started by hand."""
import os
import signal
import subprocess
from pathlib import Path

import pytest

from support import ROOT
from support.flashlamp import FLASHLAMP, WHOLE_HOST, CollectorApi, Record
from support.php import DEBIAN_PHP, Fpm
from support.pprof import Profile
from support.process import cpu_seconds
from support.workload import spinner, use_cpu

NEEDED = ("bpf", "perfmon", "sys_ptrace", "dac_read_search", "checkpoint_restore")
NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")


def test_record_covers_the_whole_host(lab):
    script = lab.write("page.php", "<?php function page() { for ($i = 0; $i < 5000000; $i++); } page();")
    fpm, early = Fpm(lab, pool={"user": "www-data"}), spinner(lab, "early")
    record = Record(lab, pid=WHOLE_HOST)
    late = spinner(lab, "late", *NOBODY)
    fpm.request(script, headers={"X-Request-Id": "whole-host"})
    for process in (early, late):
        use_cpu(process, 1)
    profile = record.profile()
    assert {"early", "late"} <= profile.functions()
    assert profile.share("page", request_id="whole-host") > 0.5


def test_a_deep_stack_is_whole(lab):
    record = Record(lab, pid=WHOLE_HOST)
    lab.run(DEBIAN_PHP.command("-r", """function down($n) { $n ? down($n - 1) : leaf(); }
                                        function leaf() { for ($i = 0; $i < 5000000; $i++); } down(990);"""))
    assert {stack.count("down") for stack in record.profile().stacks("leaf")} == {991}


def test_cpus_on_both_sides_of_an_offline_one_are_sampled(lab, second_cpu):
    second_cpu.write_text("0")
    assert Path("/sys/devices/system/cpu/online").read_text() == "0,2\n"
    record = Record(lab, pid=WHOLE_HOST)
    for cpu in (0, 2):
        php = spinner(lab, f"on_cpu{cpu}", "taskset", "--cpu-list", cpu)
        use_cpu(php, 1)
        php.stop()
    profile = record.profile()
    assert min(profile.total("on_cpu0"), profile.total("on_cpu2")) > 0.8e9


@pytest.mark.parametrize("offline_at_start", [False, True])
def test_a_cpu_is_sampled_when_it_comes_back(lab, second_cpu, offline_at_start):
    assert Path("/sys/devices/system/cpu/possible").read_text() == "0-3\n"
    second_cpu.write_text("0" if offline_at_start else "1")
    record = Record(lab, pid=WHOLE_HOST)
    # PHP is up and known before the CPU returns, so a late timer would leave the first step without samples.
    steps = [f"step{number}" for number in range(10)]
    code = "".join(f"function {step}() {{ for ($i = 0; $i < 1000000; $i++); }} {step}();" for step in steps)
    php = lab.start(DEBIAN_PHP.command("-r", f"echo 'ready'; fgets(STDIN); {code} echo 'done'; sleep(600);"),
                    stdin=subprocess.PIPE)
    php.wait_for_output("ready")

    second_cpu.write_text("0")
    second_cpu.write_text("1")
    os.sched_setaffinity(php.pid, {1})
    before = cpu_seconds(php.pid)
    php.popen.stdin.close()
    php.wait_for_output("done")
    used, profile = cpu_seconds(php.pid) - before, record.profile()
    assert set(steps) <= profile.functions()
    assert sum(map(profile.total, steps)) / 1e9 > 0.8 * used


def record_as_nobody(lab, capabilities, *wrapper):
    """Records another user's PHP for two seconds. Returns the process, and whether it saw the function."""
    php = spinner(lab, "target")
    output = lab.folder("output", 0o777) / "profile.pb.gz"
    listed = ",".join(["-all", *(f"+{name}" for name in capabilities)])
    process = lab.run([*wrapper, *NOBODY, f"--inh-caps={listed}", f"--ambient-caps={listed}",
                       FLASHLAMP, "record", "-d", 2, "-o", output], check=False)
    php.stop()
    return process, process.returncode == 0 and "target" in Profile(output).functions()


def test_debians_default_takes_sys_admin_and_the_error_says_so(lab):
    process, _ = record_as_nobody(lab, NEEDED)
    assert process.returncode != 0 and "perf_event_paranoid" in process.stderr
    process, worked = record_as_nobody(lab, (*NEEDED, "sys_admin"))
    assert worked, process.stderr


def test_five_capabilities_are_enough_even_with_little_lockable_memory(lab, upstream_paranoia):
    process, worked = record_as_nobody(lab, NEEDED, "prlimit", "--memlock=65536")
    assert worked, process.stderr


@pytest.mark.parametrize("missing", NEEDED)
def test_without_a_capability_it_works_or_names_it(lab, upstream_paranoia, missing):
    process, worked = record_as_nobody(lab, set(NEEDED) - {missing})
    assert worked or (process.returncode != 0 and f"CAP_{missing.upper()}" in process.stderr), process.stderr
    assert "memlock" not in process.stderr.lower()


def test_an_ordinary_user_is_told_to_use_sudo(lab):
    process, _ = record_as_nobody(lab, ())
    assert process.returncode != 0 and "sudo" in process.stderr and "memlock" not in process.stderr.lower()


def test_make_run_profiles_the_host_and_keeps_its_last_window(lab):
    def run():
        process = lab.start([ROOT / "scripts/run", "--flush-interval", 60])
        process.wait_for_output("Flashlamp is at http://127.0.0.1:8740/")
        return process

    first = run()
    use_cpu(spinner(lab, "before_ctrl_c"), 1)
    assert first.stop(signal.SIGINT) == 0, first.stderr
    run()
    assert "before_ctrl_c" in CollectorApi(8740).profile().functions()


def test_lockdown(lab, upstream_paranoia):
    """Last, since lockdown only ever tightens. Secure Boot turns on the first level."""
    lockdown = Path("/sys/kernel/security/lockdown")
    lockdown.write_text("integrity")
    process, worked = record_as_nobody(lab, NEEDED)
    assert worked, process.stderr

    lockdown.write_text("confidentiality")
    for command in (["record", "-d", 1, "-o", lab.dir / "profile.txt"], ["check"]):
        process = lab.run([FLASHLAMP, *command], check=False)
        assert process.returncode != 0 and "lockdown" in process.stdout + process.stderr
