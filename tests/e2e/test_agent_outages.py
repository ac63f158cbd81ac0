# SPDX-License-Identifier: MIT
"""Destinations that refuse, hang, fail and recover."""
import signal
import time

import pytest

from support.agent import HANG, WORK, ListeningAgent, Sink, Site
from support.flashlamp import FLASHLAMP, Agent, Collector
from support.process import free_port, wait_for


@pytest.fixture(scope="module")
def site(module_lab):
    return Site(module_lab)


def assert_balanced(metrics):
    dropped = sum(value for name, value in metrics.items() if name.startswith("dropped_"))
    assert metrics["queued_windows"] == metrics["delivered_windows"] + dropped + metrics["waiting_windows"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_the_spool_outlives_the_agent(lab, site, number):
    port = free_port()
    agent = ListeningAgent(lab, "--collector", f"http://127.0.0.1:{port}", flush_interval_s=0.1)
    for request_id in "one", "two":
        site.get(request_id, work=150)
    wait_for(lambda: agent.metrics().get('flashlamp_entry_requests_total{entry="index.php"}') == 2)
    sampled_ns = agent.metrics()['flashlamp_entry_seconds_total{entry="index.php",state="cpu"}'] * 1e9
    agent.process.stop(number)

    collector = Collector(lab, port=port)
    agent = ListeningAgent(lab, collector=collector, state_dir=agent.state_dir)
    agent.wait_for_destination("collector", lambda metrics: metrics["waiting_windows"] == 0)
    profile = collector.profile(request_id=["one", "two"])
    assert profile.total(WORK) > 0 and profile.total() == pytest.approx(sampled_ns, abs=1)
    assert not list(agent.state_dir.glob("spool/collector/*"))


def test_two_agents_cannot_share_a_spool(lab, site):
    agent = Agent(lab, collector=Sink(lab))
    second = lab.run([FLASHLAMP, "agent", "-p", site.fpm.pid, "--config", agent.config,
                      "--state-dir", agent.state_dir, "--collector", Sink(lab).url], check=False)
    assert second.returncode == 1 and "another agent is using" in second.stderr


def test_a_hung_destination_delays_neither_the_others_nor_the_exit(lab, site):
    hung, collector = Sink(lab, lambda post: HANG), Collector(lab)
    agent = ListeningAgent(lab, collector=collector, flush_interval_s=0.1,
                           config=f"[collector hung]\nurl = {hung.url}\ntimeout = 1h")
    for request_id in "one", "two", "three":
        site.get(request_id, work=100)
        collector.wait_for_profile(request_id=request_id)
    assert len(hung.posts) == 1
    agent.stop()
    assert "collector.hung: windows left in the spool" in agent.process.stderr


def test_status_codes(lab, site):
    """One window meets each answer in turn."""
    def scripted(*answers):
        def answer(post):
            sink.times.append(time.monotonic())
            return next(remaining, 200)

        remaining, sink = iter(answers), Sink(lab, answer)
        sink.times = []
        return sink

    sinks = {
        "busy": scripted((429, {"Retry-After": "2"}, "")),
        "broken": scripted(500, 503),
        "locked": scripted(401),
        "strict": scripted((400, {}, "not to my taste")),
        "small": scripted(413),
    }
    config = "".join(f"[collector {name}]\nurl = {sink.url}\n" for name, sink in sinks.items())
    agent = ListeningAgent(lab, "--debug-header", "X-Debug", pid=site.fpm.pid, flush_interval_s=300,
                           config=config)
    site.flood(50, "ordinary")
    site.get("closes-the-window", {"X-Debug": "1"}, work=20)
    results = {name: agent.wait_for_destination(f"collector.{name}",
                                                lambda m: m["queued_windows"] > m["waiting_windows"])
               for name in sinks}

    for name in "busy", "broken", "locked":
        assert results[name]["delivered_windows"] == 1 and len({post.body for post in sinks[name].posts}) == 1
    assert sinks["busy"].times[1] - sinks["busy"].times[0] >= 2
    first, second, third = sinks["broken"].times
    assert second - first >= 0.25 and third - second >= 0.5
    assert results["strict"]["dropped_refused"] == len(sinks["strict"].posts) == 1
    assert "HTTP 400: not to my taste; dropping it" in agent.process.stderr
    assert results["small"]["shed"] == 1
    assert len(sinks["small"].posts[1].body) < len(sinks["small"].posts[0].body)


def test_memory_levels_off_through_an_outage_of_100000_requests(lab, site):
    sink = Sink(lab, start=False)
    agent = ListeningAgent(lab, collector=sink, pid=site.fpm.pid, flush_interval_s=0.1,
                           config="[collector]\nspool_size = 0\nqueue_memory = 16K\ntimeout = 1s")
    resident = []

    def suffer(name, count):
        site.flood(count, name)
        resident.append(agent.metrics()["process_resident_memory_bytes"])

    def answer_with(status):
        sink.answer = lambda post: status
        assert agent.reload(agent.config.read_text())  # ends the back-off

    suffer("refused", 30_000)
    sink.start()
    answer_with(HANG)
    suffer("hung", 35_000)
    answer_with(500)
    suffer("failed", 35_000)
    answer_with(200)
    metrics = agent.wait_for_destination("collector", lambda metrics: metrics["waiting_windows"] == 0)

    assert {post.status for post in sink.posts} == {HANG, 500, 200}
    assert metrics["shed"] > 0 and metrics["dropped_full"] > 0 and metrics["up"] == 1
    assert_balanced(metrics)
    assert agent.metrics()["flashlamp_requests_total"] >= 99_000
    assert resident[-1] - resident[0] < 3 << 20
