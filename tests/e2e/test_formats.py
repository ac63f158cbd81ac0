# SPDX-License-Identifier: MIT
"""What `flashlamp record` writes, as other tools read it."""
import re

import pytest

from support.flashlamp import Record
from support.php import Fpm
from support.pprof import Profile, go_pprof
from support.scripts import script

SITE = r"""namespace Shop;
class Cart {
    static function total() {
        burn(30); // the line that -list blames
    }
}
function checkout() { Cart::total(); usleep(20000); }
function search() {
    (function () { burn(30); })();
    (function () { burn(30); })();
}
isset($_GET['checkout']) ? checkout() : search();
"""


@pytest.fixture(scope="module", params=["cpu", "wall"])
def recording(request, module_lab):
    path = script(module_lab, "index.php", SITE)
    fpm = Fpm(module_lab)
    record = Record(module_lab, "-r", 999, "--clock", request.param, pid=fpm.pid)
    for name in "checkout", "search":
        assert fpm.request(path, f"/index.php?{name}", {"X-Request-Id": f"id-{name}"}).status == 200
    return request.param, record.stop()


def test_pprof_suits_the_strictest_readers(recording):
    clock, path = recording
    profile = Profile(path)
    raw = profile.raw

    count = "samples" if clock == "cpu" else "waits"
    assert profile.sample_types == {count: "count", clock: "nanoseconds"} and profile.default_type == clock
    assert raw.time_nanos > 0 and raw.duration_nanos > 0 and raw.period == 10**9 // 999
    for table in raw.mapping, raw.function, raw.location:
        assert [item.id for item in table] == list(range(1, len(table) + 1))
    assert all(sample.value > 0 for sample in profile.samples)
    assert ("[blocked]" in profile.functions()) == (clock == "wall")


def test_go_tool_pprof(recording, lab):
    clock, path = recording

    top = go_pprof(lab, "-top", "-nodefraction=0", path)
    assert f"Type: {clock}" in top and r"Shop\Cart::total" in top
    assert len(set(re.findall(r"\{closure:\S+\(\d+\)\}", top))) == 2

    focused = go_pprof(lab, "-top", "-tagfocus=request_id=id-search", path)
    assert r"Shop\search" in focused and r"Shop\checkout" not in focused

    listing = go_pprof(lab, "-list=Cart::total", path)
    assert re.search(r"[\d.]+m?s +\d+: +burn\(30\); // the line that -list blames", listing)
