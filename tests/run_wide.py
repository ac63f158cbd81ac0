# SPDX-License-Identifier: MIT
"""`make test-wide`: the PHPs, kernels and processors that `make test` does not have, counted as it counts."""
import collections
import os
import re
import shutil
import subprocess
import sys

from run import JOBS, main, pytest, tally

OLDEST, NEWEST = "7.3", "8.6"
THREAD_SAFE, MUSL = "8.4-zts", "8.4-musl"
# The oldest is conda-forge's.
FETCHED = [OLDEST, NEWEST] if shutil.which("micromamba") else [NEWEST]


def builds():
    """Side by side, since downloads, configure and links each leave a core idle."""
    jobs = [subprocess.Popen(command) for command in (
        ["scripts/fetch-php", *FETCHED],
        ["scripts/build-php", THREAD_SAFE, "frankenphp", "frankenphp-static"],
        ["scripts/build-php", MUSL])]
    counts = sum((tally(" ".join(job.args), job.wait() == 0) for job in jobs), collections.Counter())
    if OLDEST not in FETCHED:
        print(f"SKIPPED: PHP {OLDEST}, since micromamba is not on the PATH", flush=True)
        counts["skipped"] += 1
    return counts


def versions():
    """A test whose name has no PHP in it has run in `make test`."""
    def run(*options):
        return pytest(*options, "-k", "php7 or php8 or every_version", *os.environ["MATRIX_TESTS"].split(),
                      FLASHLAMP_PHP_VERSIONS=" ".join([*FETCHED, THREAD_SAFE, MUSL]))

    return run(f"--numprocesses={JOBS}", "--dist=loadfile", "-m", "not alone") + run("-m", "alone")


def threads():
    return pytest("tests/e2e/wide", FLASHLAMP_PHP_VERSIONS=THREAD_SAFE)


def kernels():
    """Each guest runs a pytest of its own, and only its console leaves it."""
    counts = collections.Counter()
    with subprocess.Popen(["make", "test-kernels"], stdout=subprocess.PIPE, errors="replace") as make:
        for line in make.stdout:
            print(line, end="", flush=True)
            if re.match(r"=+ \d+ \w+.* in [\d.]+s", line):
                for count, verdict in re.findall(r"(\d+) (passed|failed|error|skipped)", line):
                    counts["failed" if verdict == "error" else verdict] += int(count)
    return tally("make test-kernels", make.returncode == 0 and counts, **counts)


if __name__ == "__main__":
    sys.exit(main({stage.__name__: stage for stage in (builds, versions, threads, kernels)}, sys.argv[1:]))
