# SPDX-License-Identifier: MIT
import pytest

from support.lab import Lab
from support.php import DEBIAN_PHP


@pytest.fixture
def lab():
    with Lab() as lab:
        yield lab


@pytest.fixture(scope="module")
def module_lab():
    """For servers that the tests of one file share."""
    with Lab() as lab:
        yield lab


@pytest.fixture(scope="session")
def php():
    return DEBIAN_PHP


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """Shows what a failed test's processes logged."""
    report = (yield).get_result()
    if report.failed:
        for name, value in getattr(item, "funcargs", {}).items():
            if isinstance(value, Lab):
                report.sections.append((f"stderr of the processes in {name}", value.logs()))
