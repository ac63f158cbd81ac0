# SPDX-License-Identifier: MIT
"""The programs of the first release, which `make releases` builds from git's history."""
import subprocess
from unittest import mock

import pytest

from . import BUILD, ROOT, flashlamp

VERSION, COMMIT = "0.1.0", "cae8f3c0cfa25a6c269ef945ee61bdb906618041"
FOLDER = BUILD / "releases" / VERSION


def released(start, *arguments, **options):
    """Calls `start`, such as Agent or Collector, so that it runs the release's program."""
    if not (FOLDER / "flashlamp").exists():
        if subprocess.run(f"git cat-file -e {COMMIT}", shell=True, cwd=ROOT, capture_output=True).returncode:
            pytest.skip(f"git's history has no release {VERSION}")
        pytest.fail(f"release {VERSION} is not built; run `make releases`")
    with mock.patch.multiple(flashlamp, FLASHLAMP=FOLDER / "flashlamp",
                             COLLECTOR=FOLDER / "flashlamp-collector"):
        started = start(*arguments, **options)
    assert started.process.argv[0].startswith(str(FOLDER))
    return started
