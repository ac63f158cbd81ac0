# SPDX-License-Identifier: MIT
"""The collector's pages, on uploads whose content is known exactly."""
import json
import re
import time
import urllib.parse
import uuid

import pytest
from pytest import approx
from selenium.webdriver import Keys

from support.envelope import FAILED, SLOW, Window, upload
from support.flashlamp import Collector
from support.pprof import Profile
from support.process import free_port
from support.servers import Nginx

T0 = int(time.time()) // 600 * 600 - 1200
VIEW, QUERY = "/index.php;view", "/index.php;query;[blocked]"
ARTICLE = {"entry": "index.php", "endpoint": "/wiki/*"}
RELEASES = "?page=compare&label.release=42&base.label.release=41&base.label.entry=index.php"
TOKEN, SECRET = "a-read-token-that-is-long-enough", "an-ingest-secret-that-is-long-enough"


def history():
    """A release, and five minutes later one that takes twice the CPU for half as many requests."""
    old = Window(T0, host="web1", release="41")
    for i in range(4):
        old.request(f"old-{i}", {VIEW: 2, QUERY: 1}, path=f"/wiki/Old{i}", labels=ARTICLE)
    old.request("api", {"/api.php;parse": 4}, path="/api.php", labels={"entry": "api.php"}, status=503,
                flags=FAILED, timeline=True)

    new = Window(T0 + 300, host="web2", release="42")
    for i in range(2):
        new.request(f"new-{i}", {VIEW: 4, QUERY: 1}, path=f"/wiki/New{i}", labels=ARTICLE)

    slow = Window(T0 + 500, host="web2", release="43")
    slow.request("slow", {VIEW: 4, QUERY: 196}, path="/wiki/Slow", labels=ARTICLE, flags=SLOW, timeline=True,
                 peak_memory_bytes=6 << 20, n_waits=1)
    return old, new, slow


@pytest.fixture(scope="module")
def wiki(module_lab):
    collector = Collector(module_lab)
    upload(collector, *history())
    return collector


def open_timeline(browser, title):
    browser.click("Timeline")
    browser.driver.switch_to.frame(browser.find("iframe"))
    browser.wait_for_text("Time Order")
    browser.wait(lambda: browser.script("return document.title").startswith(title))
    browser.driver.switch_to.default_content()


def share(browser):
    browser.click("Share")
    browser.click("Create a share link")
    return browser.find("input", "Share link").get_property("value")


def test_filters_and_back(browser, wiki):
    browser.open(wiki.url)
    assert browser.frames("view", "parse")["parse"]["share"] == approx(4 / 24)
    browser.wait_for_text("240 ms CPU in 8 requests")

    browser.click("host")
    browser.type("Find a value of host", "web1", Keys.ENTER, Keys.ESCAPE)
    browser.wait_for_text("120 ms CPU in 5 requests")
    browser.click("index.php, last day")
    browser.frames("view", without="parse")
    assert browser.params == {"label.host": "web1", "label.entry": "index.php", "from": "-86400"}
    browser.click("Wall")
    assert browser.frames("[blocked] ×4")["query"]["share"] == approx(1 / 3)

    browser.click("Remove the filter on host")
    browser.click("Other labels")
    browser.click("release")
    browser.find("label[title='42'] input").click()
    browser.wait_for_text("100 ms wall in 2 requests")

    for _ in range(5):
        browser.driver.back()
    browser.wait_for_text("240 ms CPU in 8 requests")


def test_dragging_a_range(browser, wiki):
    browser.open(f"{wiki.url}/?from={T0}&until={T0 + 600}")
    browser.frames("parse")
    chart = browser.find(".timeline svg")
    sixth = chart.size["width"] // 6
    browser.pointer().move_to_element_with_offset(chart, sixth, 0).click_and_hold() \
        .move_by_offset(-2 * sixth, 0).release().perform()
    browser.wait_for_text("80.0 ms CPU in 2 requests")
    assert [int(browser.params[end]) - T0 for end in ("from", "until")] == approx([200, 400], abs=20)

    browser.click("Earlier")
    browser.wait(lambda: int(browser.params["until"]) - T0 == approx(200, abs=20))


def test_typing_a_range(browser, wiki):
    browser.open(wiki.url)
    browser.click("Last hour")
    browser.click("Last 5 minutes")
    browser.wait_for_text("No samples in this selection")

    browser.click("Last 5 minutes")
    for name, moment in (("from", T0), ("until", T0 + 60)):
        browser.script("arguments[0].value = arguments[1]", browser.find(f"input[name={name}]"),
                       time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(moment)))
    browser.click("Apply")
    browser.wait_for_text("120 ms CPU in 5 requests")
    assert browser.params == {"from": str(T0), "until": str(T0 + 60)}


def test_downloads(browser, wiki):
    browser.open(f"{wiki.url}/?label.entry=api.php")
    browser.click("Download")
    browser.click("pprof")
    assert Profile(browser.take_download()[1]).stacks() == {("/api.php", "parse"): 40_000_000}
    browser.click("Folded stacks")
    assert browser.take_download()[1] == b"/api.php;parse 40000\n"
    browser.click("speedscope")
    assert len(json.loads(browser.take_download()[1])["shared"]["frames"]) == 2


def test_listing_and_combining_requests(browser, wiki):
    browser.open(f"{wiki.url}/?page=requests")
    browser.click("Duration")
    assert browser.rows("Requests", lambda rows: "New" in rows[1][2])[0][2:] == [
        "/wiki/Slowslow", "web2", "200", "2.00 s", "", "40.0 ms", "1.96 s", "0", "1", "6.00 MiB"]
    browser.click("Failed")
    browser.rows("Requests", lambda rows: [row[4] for row in rows] == ["503"])
    browser.click("Recent")
    browser.type("Path contains", "Old")
    browser.rows("Requests", lambda rows: len(rows) == 4)

    browser.click("Tick /wiki/Old1")
    browser.click("Tick /wiki/Old3")
    browser.click("Combine 2 requests")
    browser.wait_for_text("2 requests combined")
    browser.wait_for_text("all Total 60.0 ms")


def test_the_timeline_takes_no_php_name_for_one_of_c_plus_plus(browser, lab):
    collector, window = Collector(lab), Window(T0)
    window.request("odd", {"/index.php;_Z3foov": 200}, path="/odd", flags=SLOW, timeline=True)
    upload(collector, window)
    browser.open(f"{collector.url}/request/odd")
    open_timeline(browser, "/odd")
    browser.driver.switch_to.frame(browser.find("iframe"))
    browser.click("🥪Sandwich", "div")  # the one view whose names are text, not a picture
    browser.wait_for_text("_Z3foov")
    browser.driver.switch_to.default_content()


def test_a_slow_request_against_its_usual_profile(browser, wiki):
    browser.open(wiki.url)
    browser.type("Request ID", " slow ", Keys.ENTER)
    assert browser.frames("query")["query"]["share"] == approx(.98)
    assert browser.url == f"{wiki.url}/request/slow"

    open_timeline(browser, "/wiki/Slow")

    browser.click("Compare with usual")
    browser.wait_for_text("36.7 ms → 2.00 s per request")
    browser.click("Biggest changes")
    assert browser.rows("Functions")[0][:2] == ["query", "+1.95 s +19,500%"]


def test_comparing_label_sets_per_request(browser, wiki):
    browser.open(f"{wiki.url}/{RELEASES}")
    browser.wait_for_text("20.0 ms → 40.0 ms per request +100.0%")
    browser.click("Swap sides")
    browser.wait_for_text("40.0 ms → 20.0 ms per request −50.0%")
    browser.click("As recorded")
    browser.wait_for_text("80.0 ms → 80.0 ms in all")


def test_waiting_for_a_request_that_comes_in_pieces(browser, lab):
    collector = Collector(lab)
    browser.open(f"{collector.url}/request/late")
    browser.wait_for_text("Waiting for this request")

    now, key = time.time(), b"k" * 16
    upload(collector, Window(now - 20).request("late", {"first": 1}, execution=key, final=False))
    browser.frames("first")
    browser.find(".badge", "running")
    upload(collector,
           Window(now - 10).request("late", {"second": 3}, execution=key, fragment=1, start=now - 20))
    assert browser.frames("first", "second")["second"]["share"] == approx(.75)


def test_short_requests_and_reused_hostile_ids(browser, lab):
    collector = Collector(lab)
    hostile = "../<img src=x>&a=b#%2F"
    window = Window(T0, host=hostile).request("tiny", cpu_ns=400_000, duration_ns=500_000)
    window.request(hostile, {"one": 1}, path="javascript:alert(1)").request(hostile, {"two": 1}, path=hostile)
    upload(collector, window)

    browser.open(f"{collector.url}/request/tiny")
    browser.wait_for_text("Too short to be sampled")
    browser.wait_for_text("It used 400 µs of CPU")

    browser.open(f"{collector.url}/request/{urllib.parse.quote(hostile, safe='')}")
    browser.frames("one", "two")
    browser.wait_for_text("This ID was used by 2 requests")
    browser.click("javascript:alert(1)")
    browser.frames("one", without="two")
    browser.driver.refresh()
    browser.frames("one", without="two")
    assert browser.script("return document.images.length") == 0


def test_empty_loading_and_error_states(browser, lab):
    port = free_port()
    collector = Collector(lab, port=port)
    browser.open(collector.url)
    browser.wait_for_text("Nothing has arrived yet")
    upload(collector, Window(time.time() - 3 * 3600).sample("earlier"))
    browser.click("Show that hour")
    browser.frames("earlier")

    collector.process.freeze()
    browser.click("Requests")
    browser.wait_for_text("Loading…")
    collector.process.thaw()
    browser.wait_for_text("No recent requests in this selection")

    collector.process.stop()
    browser.click("Explore")
    browser.wait_for_text("The collector does not answer")
    Collector(lab, port=port, db=collector.db)
    browser.frames("earlier")


def test_an_old_range_says_that_it_was_widened(browser, lab):
    collector = Collector(lab)
    start = T0 - 100 * 86400
    upload(collector, Window(start).sample("ancient"))
    browser.open(f"{collector.url}/?from={start - 30}&until={start + 30}")
    browser.frames("ancient")
    browser.wait_for_text("widened to the edges of stored history")


@pytest.fixture
def guarded(lab):
    """The address of a collector that needs a token, behind nginx and under a prefix."""
    collector = Collector(lab, config=f"""
[collector]
path_prefix = /tools/profiles
[access]
read_token_file = {lab.write("token", TOKEN)}
ingest_secret_file = {lab.write("secret", SECRET)}
""")
    upload(collector, *history(), prefix="/tools/profiles", secret=SECRET)
    nginx = Nginx(lab, lab.dir, server=f"""location /tools/profiles/ {{
        proxy_pass {collector.url};
        proxy_set_header Host $http_host; }}""")
    return f"{nginx.url}/tools/profiles"


def sign_in(browser):
    browser.type("Read token", TOKEN, Keys.ENTER)


def test_signing_in_returns_to_the_link(browser, guarded):
    link = f"{guarded}/request/slow?tab=functions"
    browser.open(link)
    browser.type("Read token", "a guess", Keys.ENTER)
    browser.wait_for_text("That is not the token")
    sign_in(browser)
    assert browser.rows("Functions")[0][0] == "query"
    assert browser.url == link

    browser.open(f"{guarded}/")
    browser.frames("parse")
    browser.click("Sign out")
    browser.find("input", "Read token")


@pytest.mark.parametrize("view, text", [
    ("?label.entry=index.php&clock=wall&direction=reversed&search=query", "91.0% matches"),
    ("?page=requests&kind=slow", "/wiki/Slow"),
    (RELEASES, "+100.0%"),
])
def test_a_share_link_opens_its_view_and_no_other(browser, guarded, view, text):
    browser.open(f"{guarded}/{view}")
    sign_in(browser)
    browser.wait_for_text(text)
    link = share(browser)

    browser.devtools("Network.clearBrowserCookies")
    browser.open(link)
    browser.wait_for_text(text)
    assert "api.php" not in browser.text
    assert browser.script("""return performance.getEntriesByType("resource")
        .filter((entry) => entry.responseStatus >= 400).map((entry) => entry.name)""") == []
    browser.open(f"{link}?label.entry=api.php")
    browser.wait_for_text("That is outside this shared view")


def test_a_shared_request_has_its_timeline_and_downloads(browser, guarded, lab):
    browser.open(f"{guarded}/request/slow")
    sign_in(browser)
    browser.frames("query")
    link = share(browser)

    browser.devtools("Network.clearBrowserCookies")
    browser.open(link)
    open_timeline(browser, "/wiki/Slow")
    browser.click("Download")
    browser.click("HTML, with this viewer")
    browser.open(lab.write(*browser.take_download()).as_uri())
    assert browser.frames("query")["query"]["share"] == approx(.98)


def test_sharing_as_many_requests_as_can_be_ticked(browser, lab):
    collector = Collector(lab)
    window = Window(T0)
    for _ in range(60):
        window.request(str(uuid.uuid4()), {VIEW: 1})
    upload(collector, window)

    browser.open(f"{collector.url}/?page=requests")
    browser.rows("Requests")
    browser.click("Tick the first 50")
    browser.click("Combine 50 requests")
    browser.frames("view")
    browser.open(share(browser))
    browser.wait_for_text("all Total 500 ms")


def test_revoking_a_share_link(browser, wiki):
    browser.open(f"{wiki.url}/request/slow")
    browser.frames("query")
    link = share(browser)
    browser.click("Revoke")
    browser.wait_for_text("The link no longer works")
    browser.open(link)
    browser.wait_for_text("This share link has expired or was revoked")


def test_the_page_follows_the_systems_light_or_dark(wiki, browser):
    def brightness(element, colour):
        text = browser.script(f"return getComputedStyle(document.querySelector('{element}')).{colour}")
        return sum(map(int, re.findall(r"\d+", text)[:3])) / 3

    browser.open(wiki.url)
    for scheme, is_dark in (("dark", True), ("light", False)):
        browser.prefer(scheme)
        paper, ink = brightness("body", "backgroundColor"), brightness("body", "color")
        assert (paper < ink) == is_dark and abs(paper - ink) > 150
