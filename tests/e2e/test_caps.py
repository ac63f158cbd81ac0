# SPDX-License-Identifier: MIT
"""The caps limit timelines, never the lists."""
import os
from concurrent.futures import ThreadPoolExecutor

from support.process import SYS_OPENAT, wait_until_blocked
from support.scripts import script
from support.site import Site


def listed(site, kind):
    answer = site.collector.get("/api/v1/requests", kind=kind, limit=1000).json()
    assert not answer["truncated"] and not answer["partial"]
    return {record["request_id"]: record for record in answer["requests"]}


def send_all(site, path, ids, **options):
    with ThreadPoolExecutor(20) as clients:
        list(clients.map(lambda request_id: site.request(path, request_id, **options), ids))


def test_an_incident_is_listed_whole_and_its_slowest_and_each_kind_have_timelines(lab):
    site = Site(lab, "--slow-threshold", 100, workers=20, flush_interval_s=300)
    slow, failed = [f"slow-{i}" for i in range(100)], [f"failed-{i}" for i in range(25)]
    send_all(site, script(lab, "slow.php", "usleep(120000);"), slow, uri="/storm")
    site.request(script(lab, "slowest.php", "usleep(2000000);"), "slowest", uri="/storm")
    send_all(site, script(lab, "failed.php", "http_response_code(500);"), failed, uri="/storm")
    site.request(script(lab, "other.php", "usleep(120000);"), "other", uri="/other")
    site.request(lab.write("last.php", ""), "last")
    site.agent.stop()

    slow_list, failed_list = listed(site, "slow"), listed(site, "failed")
    assert set(slow_list) >= {*slow, "slowest", "other"} and set(failed_list) == set(failed)
    assert slow_list["slowest"]["has_timeline"] and slow_list["other"]["has_timeline"]
    assert sum(record["has_timeline"] for record in failed_list.values()) >= 10
    for record in (*slow_list.values(), *failed_list.values()):
        assert record["has_timeline"] != ("capped" in record["flags"])

    # Ten and the slowest, in each of the two minutes that it may touch.
    assert 10 <= sum(slow_list[name]["has_timeline"] for name in (*slow, "slowest")) <= 22


def test_debug_requests_past_the_cap_are_listed_as_capped(lab):
    os.mkfifo(lab.dir / "fifo")
    path = lab.write("a.php", f"<?php fopen('{lab.dir}/fifo', 'r');")
    site = Site(lab, "--debug-header", "X-Debug", workers=7)
    for number in range(7):
        connection = lab.enter_context(site.fpm.connect())
        connection.send(path, headers={"X-Request-Id": f"r{number}", "X-Debug": "1"})
    for worker in site.fpm.workers():
        wait_until_blocked(worker, SYS_OPENAT, "its request")
    lab.enter_context(open(lab.dir / "fifo", "w"))
    for number in range(7):
        site.record(f"r{number}")

    records = listed(site, "debug").values()
    assert sorted("capped" in record["flags"] for record in records) == [False] * 4 + [True] * 3
