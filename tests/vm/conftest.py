# SPDX-License-Identifier: MIT
"""These tests profile a whole host and change its state, so they run only in scripts/guest's machine."""
import os
from pathlib import Path

import pytest

from support.lab import Lab


def pytest_collection_finish(session):
    if session.items and "FLASHLAMP_IN_GUEST" not in os.environ:
        pytest.exit("tests/vm would change this host; run 'sudo make test-vm'", 2)


@pytest.fixture
def lab():
    with Lab() as lab:
        yield lab


@pytest.fixture
def second_cpu():
    """Its switch. The CPU is online again after the test."""
    switch = Path("/sys/devices/system/cpu/cpu1/online")
    yield switch
    switch.write_text("1")


@pytest.fixture
def upstream_paranoia():
    """The default of kernels that lack Debian's extra level."""
    level = Path("/proc/sys/kernel/perf_event_paranoid")
    before = level.read_text()
    level.write_text("2")
    yield
    level.write_text(before)
