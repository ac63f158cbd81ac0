# SPDX-License-Identifier: MIT
"""Samples taken equal samples delivered plus each named loss, also when things go wrong."""
import fcntl

from support.agent import ListeningAgent
from support.flashlamp import Collector, record_command
from support.php import DEBIAN_PHP, Fpm
from support.pprof import Profile
from support.process import SYS_FLOCK, wait_for, wait_until_blocked
from support.scripts import busy_script, script, work_of
from support.site import Site


def balanced_losses(agent):
    """Losses by reason, once the accounts agree. With PHP at rest, they must come to."""
    def read():
        metrics = agent.metrics()
        lost = {name.split('"')[1]: value for name, value in metrics.items() if "samples_lost" in name}
        kept = metrics["flashlamp_samples_delivered_total"]
        return metrics["flashlamp_samples_taken_total"] == kept + sum(lost.values()) and lost

    return wait_for(read, "the samples to balance")


def test_a_frozen_agent_counts_what_it_lost_and_recovers(lab):
    deep = script(lab, "deep.php", "function down($n) { $n ? down($n - 1) : burn(1000); } down(1000);")
    fpm, collector = Fpm(lab, opcache=True, ini={"max_execution_time": 30}), Collector(lab)
    agent = ListeningAgent(lab, "-r", 999, collector=collector, flush_interval_s=0.1)

    agent.process.freeze()
    for _ in range(3):
        fpm.request(deep, headers={"X-Request-Id": "flood"})
    agent.process.thaw()
    assert balanced_losses(agent)["ring_full"] > 0

    fpm.request(busy_script(lab, "after"), headers={"X-Request-Id": "after"})
    collector.wait_for_execution("after")
    profile = collector.profile(request_id="after")
    assert work_of(profile) == {"after"} and "down" not in profile.functions()
    wait_for(lambda: agent.metrics()["flashlamp_requests_in_flight"] == 0, "no request to be in flight")


def test_requests_that_a_frozen_agent_missed_are_logged_and_their_range_is_marked(lab):
    """One request begins before the ring fills, and blocks only after."""
    lock = lab.enter_context(open(lab.dir / "lock", "w"))
    fcntl.flock(lock, fcntl.LOCK_EX)
    locker = script(lab, "locker.php", f"hold('{lab.dir}/gate'); flock(fopen('{lock.name}', 'r'), LOCK_EX);")
    path, uri, n_requests = lab.write("a.php", ""), "/a?" + "x" * 7000, 800
    site = Site(lab, workers=2, flush_interval_s=0.1)
    with site.fpm.connect() as blocked, site.fpm.connect() as flood:
        blocked.send(locker, headers={"X-Request-Id": "locker"})
        wait_for(lambda: site.executions("locker"), "its first fragment")
        site.agent.process.freeze()
        for _ in range(n_requests):
            flood.request(path, uri)
        (lab.dir / "gate.open").touch()
        wait_until_blocked(site.executions("locker")[0]["pid"], SYS_FLOCK, "its lock")
        flood.request(script(lab, "pause.php", "usleep(500000);"))
        lock.close()
        blocked.receive()
        site.agent.process.thaw()

    warning = r"lost (\d+) requests and \d+ samples: the agent fell behind"
    n_lost = int(site.agent.process.wait_for_log(warning)[1])
    record = site.record("locker")
    site.agent.stop()
    assert n_lost > 0 and len(site.records("/a")) + len(site.records("/pause.php")) + n_lost == n_requests + 1
    lost = site.collector.get("/api/v1/timeline").json()["lost"]
    assert lost["requests"] == n_lost and {one["cause"] for one in lost["ranges"]} == {"behind"}

    assert "incomplete" in record["flags"] and "approximate" not in record["flags"]
    assert record["duration_ns"] >= record["cpu_ns"] + record["blocked_ns"] + record["runnable_ns"] + 400e6
    assert record["cpu_ns"] < 200e6


def test_an_excluded_pool_is_counted_until_the_kernel_leaves_it_alone(lab):
    fpm = Fpm(lab, ini={"max_execution_time": 30})
    agent = ListeningAgent(lab, "-r", 999, collector=Collector(lab), flush_interval_s=0.1,
                           config="[processes]\nexclude = pool:www\n")

    # The agent learns the pool from the worker's first request, and might do so before that has a sample.
    agent.process.freeze()
    fpm.request(busy_script(lab, "first", 50))
    agent.process.thaw()
    wait_for(lambda: agent.metrics()['flashlamp_php_processes{state="excluded"}'], "the worker's exclusion")
    assert balanced_losses(agent)["excluded"] > 0

    taken = agent.metrics()["flashlamp_samples_taken_total"]
    fpm.request(busy_script(lab, "second", 200))
    assert agent.metrics()["flashlamp_samples_taken_total"] - taken < 10  # the master's, if any


def test_a_name_that_cannot_be_read_is_unknown_and_counted(lab):
    """Through FFI, the script points its own function's name at nothing while that function runs."""
    path = script(lab, "a.php", """
        $php = FFI::cdef('uint64_t **zend_fetch_function_str(const char *name, size_t size);');
        function spoilt() { for ($i = 0; $i < 2e7; $i++); }
        function caller() { spoilt(); }
        $function = FFI::cast('uint64_t *', $php->zend_fetch_function_str('spoilt', 6));
        [$name, $function[1]] = [$function[1], 8];
        caller();
        $function[1] = $name;""")
    process, output = record_command(lab, DEBIAN_PHP.command(path, extensions=("ffi",)), "-r", 499)

    stacks = Profile(output).stacks("caller")
    assert stacks.most_common(1)[0][0] == (str(path), "caller", "[unknown]")
    assert "Stacks with a frame that could not be read" in process.stderr
    assert "as the agent could not read its name" in process.stderr
