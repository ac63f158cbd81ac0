# SPDX-License-Identifier: MIT
import pytest

from support.lab import Lab
from support.matrix import PHPS


@pytest.fixture
def lab():
    with Lab() as lab:
        yield lab


@pytest.fixture(scope="module")
def module_lab():
    """For servers that the tests of one file share."""
    with Lab() as lab:
        yield lab


@pytest.fixture(scope="session", params=PHPS, ids=str)
def php(request):
    return request.param


@pytest.fixture(scope="session")
def chromium():
    from support.browser import Browser  # the virtual machine has no selenium

    with Lab() as lab:
        yield Browser(lab)


@pytest.fixture
def browser(chromium):
    """Fails the test if a page threw an error or broke its content security policy."""
    yield chromium
    complaints = chromium.complaints()
    chromium.open("about:blank")
    chromium.devtools("Network.clearBrowserCookies")
    assert not complaints


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """Shows what a failed test's processes logged."""
    report = (yield).get_result()
    if report.failed and report.when != "teardown":  # by then the labs are gone
        for name, value in getattr(item, "funcargs", {}).items():
            if isinstance(value, Lab):
                report.sections.append((f"stderr of the processes in {name}", value.logs()))
