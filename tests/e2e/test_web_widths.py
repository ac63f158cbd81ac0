# SPDX-License-Identifier: MIT
"""The header, Explore and Compare, with each of their panels, on a phone, a tablet and a laptop."""
import pytest
from selenium.webdriver import Keys

from support.browser import WIDTHS
from support.pages import RELEASES, T0, guarded_collector, share, sign_in

DAYS = f"from={T0 - 3 * 86400}&until={T0 + 600}"
LONG_FILTER = "label.host=web1&label.host=web2&label.host=" + "x" * 300


@pytest.fixture(scope="module")
def guarded(module_lab):
    return guarded_collector(module_lab)


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("view", [f"?{DAYS}&{LONG_FILTER}&{'y' * 200}=1", f"{RELEASES}&{DAYS}"],
                         ids=["explore", "compare"])
def test_everything_is_on_the_screen(browser, guarded, width, view):
    with browser.width(width):
        browser.open(f"{guarded}/{view}")
        browser.find("input", "Read token")
        assert browser.layout_faults() == []
        sign_in(browser)
        browser.frames("view")
        assert browser.layout_faults() == []
        assert browser.find("input", "Request ID").size["width"] > 150

        for opener, content in (("[aria-label=Range] button", "form"), (".filter.active button", "label"),
                                (".viewer .popover:last-child > button", "a[download]")):
            browser.find(opener).click()
            browser.find(f".popover-panel {content}")
            assert browser.layout_faults() == []
            browser.press(Keys.ESCAPE)

        link = share(browser)
        browser.find("button", "Revoke")
        assert browser.layout_faults() == []
        browser.open(link)
        browser.frames("view")
        assert browser.layout_faults() == []
