# SPDX-License-Identifier: MIT
"""Destinations that refuse, hang, fail and recover."""
import shutil
import signal
import time

import pytest

from support.agent import HANG, WORK, ListeningAgent, Sink, Site, spool
from support.envelope import Window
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


def losses(collector, **query):
    return collector.get("/api/v1/timeline", **{"from_": -7200, **query}).json()["lost"]


@pytest.mark.parametrize("doomed", ["spool/collector", "spool", ".", ".."])
def test_a_deleted_spool_is_made_again(lab, site, doomed):
    port, state_dir = free_port(), lab.folder("parent") / "state"
    flags = "--collector", f"http://127.0.0.1:{port}"
    agent = Agent(lab, *flags, state_dir=state_dir, flush_interval_s=0.1)
    site.get("before", work=100)
    wait_for(lambda: len(list(state_dir.glob("spool/collector/*.envelope"))) > 0)
    agent.process.freeze()
    shutil.rmtree((state_dir / doomed).resolve())
    agent.process.thaw()
    site.get("after", work=100)
    agent.process.wait_for_log("has been made again")

    second = lab.run([FLASHLAMP, "agent", "-p", site.fpm.pid, "--config", agent.config,
                      "--state-dir", state_dir, *flags], check=False)
    assert "another agent is using" in second.stderr
    agent.stop()
    assert "dropped as damaged" in agent.process.stderr and "--state-dir" not in agent.process.stderr

    collector = Collector(lab, port=port)
    Agent(lab, *flags, state_dir=state_dir)
    collector.wait_for_execution("after")
    ranges = wait_for(lambda: losses(collector)["ranges"], "the loss")
    assert {each["cause"] for each in ranges} == {"undelivered"}


def test_every_kind_of_damage_counts_as_damaged(lab):
    sound = Window(time.time() - 10).sample("work", 3).encode()
    damaged = [b"", sound[:20], sound[:40], sound[:-1], sound[:28] + bytes(100), sound[:33] + b"\xff" * 60]
    collector, idle = Collector(lab), lab.start(["sleep", "inf"])
    for name in "collector", "folder":
        state_dir = spool(lab, name, *damaged, sound)
    agent = ListeningAgent(lab, collector=collector, pid=idle.pid, state_dir=state_dir,
                           config=f"[folder]\npath = {lab.dir}/out")
    for name in "collector", "folder":
        metrics = agent.wait_for_destination(name, lambda metrics: metrics["waiting_windows"] == 0)
        assert (metrics["dropped_damaged"], metrics["dropped_refused"]) == (len(damaged), 0)
        assert metrics["delivered_windows"] == metrics["up"] == 1
    wait_for(lambda: losses(collector)["ranges"], "the loss, though the host is idle")


def test_the_collector_hears_what_a_full_spool_dropped_even_after_a_crash(lab, site):
    port = free_port()
    options = {"pid": site.fpm.pid, "flush_interval_s": 0.1,
               "config": f"[collector]\nurl = http://127.0.0.1:{port}\nspool_size = 8K\n"}
    agent, n_sent = ListeningAgent(lab, "--label", "host=web1", **options), 0
    while agent.destination("collector")["dropped_full"] < 3:
        site.get(f"request-{(n_sent := n_sent + 1)}", work=30)
    wait_for(lambda: agent.metrics().get('flashlamp_entry_requests_total{entry="index.php"}') == n_sent)
    site.fpm.process.freeze()  # so that no window is on its way to the spool
    lab.callback(site.fpm.process.thaw)
    assert "windows dropped as full" in agent.process.stderr
    agent.process.stop(signal.SIGKILL)

    collector = Collector(lab, port=port)
    Agent(lab, "--label", "host=web1", state_dir=agent.state_dir, **options)
    lost = wait_for(lambda: losses(collector)["requests"] and losses(collector), "the loss")
    stored = int(collector.get("/api/v1/profile").headers["Flashlamp-Requests"])
    assert lost["requests"] + stored == n_sent and lost["samples"] > 0
    assert losses(collector, host="web1")["ranges"] and not losses(collector, host="web2")["ranges"]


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
    assert "HTTP 400: not to my taste; dropping it" in agent.process.stderr and results["strict"]["up"] == 0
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
