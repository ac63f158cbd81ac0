# SPDX-License-Identifier: MIT
"""Flashlamp confined as a container's defaults confine it, beside a PHP that is not."""
from pathlib import Path

import pytest

from support.flashlamp import FLASHLAMP, WHOLE_HOST, Agent, Collector
from support.workload import spinner, use_cpu

CGROUPS = Path("/sys/fs/cgroup")
# Like Docker's, it lets a process examine only those under the same profile.
PROFILE = """
profile like-docker flags=(attach_disconnected) {
    file, network, capability, signal,
    ptrace (trace, read, tracedby, readby) peer=like-docker,
}
"""


def in_cgroup(name):
    """What goes before a command."""
    (CGROUPS / name).mkdir(parents=True, exist_ok=True)
    return "sh", "-c", f'echo $$ >{CGROUPS / name}/cgroup.procs && exec "$@"', "sh"


def test_check_names_the_apparmor_profile_that_hides_php(lab):
    lab.run(["apparmor_parser", "--replace", lab.write("profile", PROFILE)])
    spinner(lab, "hidden")
    assert "Ready to profile" in lab.run([FLASHLAMP, "check"]).stdout

    check = lab.run(["aa-exec", "--profile", "like-docker", FLASHLAMP, "check"], check=False)
    assert check.returncode != 0
    assert "'like-docker'" in check.stdout and "apparmor=unconfined" in check.stdout
    assert "could not be examined" in check.stdout and "No PHP is running" not in check.stdout


@pytest.mark.parametrize("is_private", [False, True], ids=["host_namespace", "private_namespace"])
def test_an_excluded_cgroup_is_not_profiled(lab, is_private):
    collector = Collector(lab)
    agent = Agent(lab, collector=collector, pid=WHOLE_HOST, config="[processes]\nexclude = cgroup:/x\n",
                  wrapper=(*in_cgroup("agent"), *(["unshare", "--cgroup"] if is_private else [])))
    for php in (spinner(lab, "excluded", *in_cgroup("x")), spinner(lab, "beside", *in_cgroup("agent"))):
        use_cpu(php, 1)
    agent.stop()

    functions = collector.wait_for_profile(lambda profile: "beside" in profile.functions()).functions()
    assert "excluded" not in functions
    assert ("a filter cannot be decided" in agent.process.stderr) == is_private
    assert ("--cgroupns=host" in agent.process.stderr) == is_private
