# SPDX-License-Identifier: MIT
"""Real Pyroscope and Parca. Neither is a Debian package: PYROSCOPE and PARCA name their binaries."""
import base64
import hashlib
import json
import os
import time
import urllib.parse

import pytest

from support.agent import NAP, WORK, ListeningAgent, Site, spool_large_window
from support.envelope import PERIOD_NS
from support.http import HttpServer
from support.pprof import Profile
from support.process import free_port

CPU = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
WALL = "wall:wall:nanoseconds:wall:nanoseconds"


def binary(variable):
    return os.environ.get(variable) or pytest.skip(f"set {variable} to the path of its binary")


class Pyroscope(HttpServer):
    """Version 1, with its default limits, on loopback, and with no telemetry."""

    def __init__(self, lab):
        self.port = free_port()
        gossip_port = free_port()
        addresses = """server.http-listen-address server.grpc-listen-address memberlist.bind-addr
            memberlist.advertise-addr ingester.lifecycler.addr query-frontend.instance-addr
            compactor.ring.instance-addr distributor.ring.instance-addr query-scheduler.ring.instance-addr
            overrides-exporter.ring.instance-addr store-gateway.sharding-ring.instance-addr"""
        flags = [*(f"-{name}=127.0.0.1" for name in addresses.split()),
                 f"-server.http-listen-port={self.port}", f"-server.grpc-listen-port={free_port()}",
                 f"-memberlist.bind-port={gossip_port}", f"-memberlist.advertise-port={gossip_port}",
                 "-usage-stats.enabled=false", "-self-profiling.disable-push",
                 "-auth.multitenancy-enabled", "-ingester.min-ready-duration=0"]
        self.process = lab.start([binary("PYROSCOPE"), *flags], cwd=lab.folder("pyroscope"))
        self.process.wait_for_listener(self.port)
        self.process.wait_until(lambda: self.request("/ready").status == 200, "readiness")

    def query(self, method, tenant="team-a", **arguments):
        now_ms = int(time.time() * 1000)
        response = self.request(
            f"/querier.v1.QuerierService/{method}",
            method="POST",
            headers={"Content-Type": "application/json", "X-Scope-OrgID": tenant},
            body=json.dumps({"start": now_ms - 600_000, "end": now_ms + 1000, **arguments}),
        )
        assert response.status == 200, response.text
        return response.json()

    def flame_graph(self, profile_type, method="SelectMergeStacktraces", **arguments):
        graph = self.query(
            method,
            profileTypeID=profile_type,
            labelSelector='{service_name="shop"}',
            maxNodes=10000,
            **arguments,
        )["flamegraph"]
        return set(graph["names"]), int(graph.get("total", 0))


def test_pyroscope(lab):
    pyroscope, site = Pyroscope(lab), Site(lab)
    agent = ListeningAgent(lab, "-r", 999, pid=site.fpm.pid, config=f"""
        [labels]
        service = shop
        [folder]
        path = {lab.dir}/copy
        [pyroscope]
        url = {pyroscope.url}
        tenant = team-a
        detail = all""")
    site.flood(10_000, "flood")
    site.get("wanted", work=200, nap=200)
    agent.stop()
    assert "pyroscope:" not in agent.process.stderr

    span_id = hashlib.sha256(b"wanted").hexdigest()[:16]
    for profile_type, clock, function in (CPU, "cpu", WORK), (WALL, "wall", NAP):
        copies = [Profile(path) for path in (lab.dir / "copy").glob(f"*.{clock}.pb.gz")]
        assert pyroscope.flame_graph(profile_type)[1] == sum(copy.total() for copy in copies)
        names, total = pyroscope.flame_graph(profile_type, "SelectMergeSpanProfile", spanSelector=[span_id])
        assert function in names and total == sum(copy.total(request_id="wanted") for copy in copies)

    assert 2 <= len(pyroscope.query("Series")["labelsSet"]) <= 8
    assert not pyroscope.query("Series", tenant="team-b")


def test_pyroscope_takes_a_window_past_its_limits(lab):
    pyroscope = Pyroscope(lab)
    agent = ListeningAgent(lab, config=f"[pyroscope]\nurl = {pyroscope.url}\ntenant = team-a",
                           state_dir=spool_large_window(lab, "pyroscope", shop=100_000))
    agent.wait_for_destination("pyroscope", lambda metrics: metrics["delivered_windows"] == 1)
    assert pyroscope.flame_graph(CPU)[1] == pyroscope.flame_graph(WALL)[1] == 100_000 * PERIOD_NS


class Parca(HttpServer):
    """On loopback, with no outside servers. It scrapes as docs/destinations.md says to."""

    def __init__(self, lab, path, target_port):
        self.port = free_port()
        folder = lab.folder("parca")
        scraped = {"wall": {"enabled": True, "path": "/debug/pprof/wall", "delta": True},
                   **{name: {"enabled": False} for name in ("memory", "block", "goroutine", "mutex")}}
        (folder / "parca.yaml").write_text(json.dumps({
            "object_storage": {"bucket": {"type": "FILESYSTEM", "config": {"directory": "data"}}},
            "scrape_configs": [{"job_name": "flashlamp", "scrape_interval": "2s",
                                "static_configs": [{"targets": [f"127.0.0.1:{target_port}"]}],
                                "profiling_config": {"pprof_config": scraped}}],
        }))
        self.process = lab.start(
            [
                path,
                f"--http-address=127.0.0.1:{self.port}",
                "--debuginfod-upstream-servers=",
                f"--profile-share-server=127.0.0.1:{self.port}",
            ],
            cwd=folder,
        )
        self.process.wait_for_listener(self.port)

    def merge(self, query):
        """None until there is something to merge."""
        start, end = (time.strftime("%FT%TZ", time.gmtime(time.time() + offset)) for offset in (-600, 60))
        response = self.request(
            "/api/profiles/query?"
            + urllib.parse.urlencode(
                {
                    "mode": "MODE_MERGE",
                    "report_type": "REPORT_TYPE_PPROF",
                    "merge.query": query,
                    "merge.start": start,
                    "merge.end": end,
                }
            )
        )
        return Profile(base64.b64decode(response.json()["pprof"])) if response.status == 200 else None


def test_parca(lab):
    path, site = binary("PARCA"), Site(lab)
    agent = ListeningAgent(lab, pid=site.fpm.pid, flush_interval_s=None)
    parca = Parca(lab, path, agent.port)

    def targets():
        return parca.request("/api/targets").json()["targets"].get("flashlamp", {}).get("targets", [])

    parca.process.wait_until(lambda: [target["health"] for target in targets()] == 2 * ["HEALTH_GOOD"],
                             "scrapes of an idle host")

    def read_back(profile_type, function):
        site.get("one", work=100, nap=100)
        profile = parca.merge(profile_type + ':delta{job="flashlamp"}')
        return profile and profile.select(function)

    for profile_type, function in (CPU, WORK), (WALL, NAP):
        samples = parca.process.wait_until(lambda: read_back(profile_type, function), profile_type)
        assert samples[0].names[:2] == (str(site.script), function)
