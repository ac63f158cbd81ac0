# SPDX-License-Identifier: MIT
"""The CPU time of threads that an extension starts for a request, from the upload to the page."""
import pytest

from support.browser import WIDTHS
from support.envelope import CUT_SHORT, RESUMED, SLOW, Helpers, Window, post, upload
from support.flashlamp import Collector
from support.pages import T0, VIEW
from support.process import wait_for
from support.releases import released

MS, DAY = 1_000_000, 86400
HASH, WAIT = "/index.php;password_hash", "/index.php;password_hash;[blocked]"
LOGIN = {VIEW: 10, HASH: Helpers(180), WAIT: 90}
FOLDED = {"cpu": [f"{HASH} 1800000", f"{VIEW} 100000"], "wall": [f"{WAIT} 900000", f"{VIEW} 100000"]}
RANGES = {age: {"from": T0 - age, "until": T0 - age + 30} for age in (600, DAY, 50 * DAY)}


def filled(collector):
    window = Window(T0, host="web1").request("login", LOGIN).request("kept", LOGIN, True, SLOW)
    window.request("plain", {VIEW: 10})
    window.request("thin", {HASH: Helpers(10), WAIT: 90}, helper_cpu_ns=1800 * MS)
    upload(collector, window, *(Window(T0 - age, host="web1").request(f"old-{age}", LOGIN) for age in RANGES))
    wait_for(lambda: "flashlamp_collector_pending_uploads 0\n" in collector.get("/metrics").text,
             "the roll-up")
    return collector


@pytest.fixture(scope="module")
def collector(module_lab):
    return filled(Collector(module_lab))


def executions(collector, *ids):
    return collector.get("/api/v1/executions", request_id=list(ids)).json()


def test_records_and_sums_have_it(collector):
    listed = collector.get("/api/v1/requests", **{"from": T0, "until": T0 + 30}).json()["requests"]
    assert {row["request_id"]: row["helper_cpu_ns"] for row in listed} == {
        "login": 1800 * MS, "kept": 1800 * MS, "thin": 1800 * MS, "plain": 0}

    (kept,) = executions(collector, "kept")["executions"]
    times_ms = {"duration": 1000, "cpu": 100, "helper_cpu": 1800, "sampled_cpu": 1900, "sampled_wall": 1000}
    assert {name: kept[f"{name}_ns"] / MS for name in times_ms} == times_ms
    assert executions(collector, "login", "kept", "plain")["sums"]["helper_cpu_ns"] == 3600 * MS


def test_fragments_hold_totals_and_agents_parts_add_up(collector):
    for offset, helper_ms, options in ((0, 100, {"final": False}),
                                       (10, 300, {"fragment": 1, "flags": CUT_SHORT}),
                                       (20, 40, {"flags": RESUMED})):
        upload(collector, Window(T0 + 100 + offset, host="web1").request(
            "long", {VIEW: 1}, execution=b"k" * 16, start=T0 + 100, duration_ns=(offset + 10) * 1000 * MS,
            helper_cpu_ns=helper_ms * MS, **options))

    listed = collector.get("/api/v1/requests", **{"from": T0 + 100, "until": T0 + 200}).json()["requests"]
    for (row,) in listed, executions(collector, "long")["executions"]:
        assert row["helper_cpu_ns"] == 340 * MS


def test_a_number_out_of_range_is_refused(collector):
    response = post(collector, Window(T0).request("bad", helper_cpu_ns=-1))
    assert response.status == 400 and "out of range" in response.text


@pytest.mark.parametrize("version", ["current", "released"])
def test_it_is_cpu_time_and_no_wall_time(collector, lab, version):
    collector = collector if version == "current" else filled(released(Collector, lab))

    for clock, total_ms in ("cpu", 1900), ("wall", 1000):
        for query in {"request_id": "login"}, {"request_id": "kept"}, *RANGES.values():
            folded = collector.get("/api/v1/profile", format="folded", clock=clock, **query).text
            assert folded.splitlines() == FOLDED[clock], query
            assert collector.profile(clock, **query).total() == total_ms * MS
        for query in RANGES.values():
            assert sum(collector.get("/api/v1/timeline", **query).json()[f"{clock}_ns"]) == total_ms * MS
        timeline = collector.get("/api/v1/execution-timeline", request_id="kept", clock=clock).json()
        assert timeline["profiles"][0]["weights"] == [100 * MS, (total_ms - 100) * MS]


def test_the_summary_still_splits_wall_time(collector):
    text = collector.get("/api/v1/profile", request_id="login", format="text", clock="wall").text
    assert text.startswith("Wall time: 1.00 s (100 ms on a CPU, 900 ms waiting), 10 samples, 1 wait,")


def open_request(browser, collector, query):
    browser.open(f"{collector.url}/request/{query}")
    browser.frames("all")
    return browser.script("""return [...document.querySelectorAll(".banner")].map((p) => p.textContent)""")


def test_the_page_explains_it(browser, collector):
    for clock in "wall", "cpu":
        (banner,) = open_request(browser, collector, f"login?clock={clock}")
        assert "about 1.80 s of CPU" in banner and "can exceed the duration" in banner
    assert "CPU in other threads\nabout 1.80 s" in browser.find(".figures").text
    for width in WIDTHS:
        with browser.width(width):
            assert not browser.layout_faults()

    assert "covers 100 ms, much less than the 1.80 s" in open_request(browser, collector, "thin?clock=cpu")[1]
    assert open_request(browser, collector, "plain?clock=cpu") == [] and "other threads" not in browser.text


def test_a_saved_page_offers_both_clocks(browser, collector, lab):
    page = collector.get("/api/v1/profile", request_id="login", format="html", clock="wall").body
    browser.open(lab.write("login.html", page).as_uri())
    browser.wait_for_text("1.00 s of wall time")
    browser.click("CPU")
    browser.wait_for_text("1.90 s of CPU time")


def test_the_load_of_workers_stays_within_wall_time(browser, collector):
    browser.open(f"{collector.url}/?from={T0 - 600}&until={T0 - 570}&clock=wall")
    running, all_ = (browser.script("return arguments[0].getBBox().height", browser.find(f"path.{name}"))
                     for name in ("cpu", "waiting"))
    assert 0 < running <= all_
