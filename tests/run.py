# SPDX-License-Identifier: MIT
"""`make test`: builds, lints, runs every kind of test, and ends with one total.

A stage that fails does not stop the next. A failure that no test accounts for (a compiler, a linter, a crash)
counts as one failed test; a linter that passes counts for nothing. If FLASHLAMP_TALLY names a file, the
stages of earlier runs are kept there, and the total includes them.
"""
import collections
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

BUILD = Path(os.environ.get("FLASHLAMP_BUILD", "build"))
JOBS = len(os.sched_getaffinity(0))
PROGRAM_TIMEOUT_S = 300
FUZZ_RUNS, FUZZ_SECONDS = 20_000, 5
PYTEST_NO_TESTS = 5


def tally(name, succeeded, **counts):
    counts = collections.Counter(counts)
    if not succeeded and not counts["failed"]:
        counts["failed"] = 1
    if counts["failed"]:
        print(f"FAILED: {name}", flush=True)
    return counts


def make(target):
    command = ["make", f"-j{JOBS}", "--keep-going", "--output-sync", target]
    return tally(f"make {target}", subprocess.run(command).returncode == 0)


def run_program(command, **environment):
    """Returns whether it succeeded, and its output, which is shown only if it did not."""
    result = subprocess.run(["timeout", "--verbose", "--kill-after=10", str(PROGRAM_TIMEOUT_S), *command],
                            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                            text=True, errors="replace", env={**os.environ, **environment})
    if result.returncode != 0:
        print(result.stdout[-20_000:], flush=True)
    return result.returncode == 0, result.stdout


def tap_test(name, command):
    succeeded, output = run_program(command, CMOCKA_MESSAGE_OUTPUT="TAP")
    counts = collections.Counter()
    for verdict, rest in re.findall(r"^(ok|not ok) \d+(.*)", output, re.MULTILINE):
        counts["skipped" if "# SKIP" in rest else "passed" if verdict == "ok" else "failed"] += 1
        if "# SKIP" in rest:
            print(f"{name}:{rest}")
    return tally(name, succeeded and counts, **counts)


def unit_test(source):
    return tap_test(source, [BUILD / "unit" / source.stem])


def web_tests():
    return tap_test("test-web", ["make", "-s", "test-web"])


def fuzzer(source):
    seeds = source.parent / "corpus" / source.stem.removeprefix("fuzz_")
    with tempfile.TemporaryDirectory() as found:
        succeeded, _ = run_program([BUILD / "fuzz" / source.stem, "-seed=1", f"-runs={FUZZ_RUNS}",
                                    f"-max_total_time={FUZZ_SECONDS}", "-timeout=60", "-close_fd_mask=3",
                                    f"-artifact_prefix={BUILD}/fuzz/{source.stem}-", found,
                                    *([seeds] if seeds.is_dir() else [])])
    return tally(source, succeeded, passed=int(succeeded))


def for_each(test, pattern):
    with ThreadPoolExecutor(JOBS) as pool:
        return sum(pool.map(test, sorted(Path().glob(pattern))), collections.Counter())


def pytest(*arguments, may_be_empty=False, **environment):
    counts = collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        status = subprocess.run([sys.executable, "-m", "pytest", "-q", "--durations=5",
                                 f"--junitxml={report}", *arguments],
                                env={**os.environ, **environment}).returncode
        for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
            tags = {child.tag for child in case}
            counts["failed" if tags & {"failure", "error"} else
                   "skipped" if "skipped" in tags else "passed"] += 1
    return tally("pytest", status == 0 or (may_be_empty and status == PYTEST_NO_TESTS), **counts)


def describe(counts):
    return f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped"


STAGES = {
    "build": lambda: make("test-programs"),
    "lint": lambda: make("lint"),
    "unit": lambda: for_each(unit_test, "tests/unit/test_*.c") + web_tests(),
    "fuzz": lambda: for_each(fuzzer, "tests/fuzz/fuzz_*.c"),
    "e2e": lambda: pytest(f"--numprocesses={JOBS}", "--dist=loadfile", "-m", "not alone"),
    "alone": lambda: pytest("-m", "alone", may_be_empty=True),
}


def main(stages, names):
    if unknown := set(names) - set(stages):
        sys.exit(f"no stage is called {', '.join(unknown)}; there are: {', '.join(stages)}")
    kept = Path(os.environ.pop("FLASHLAMP_TALLY", os.devnull))
    results = json.loads(kept.read_text() or "[]")
    for name in names or stages:
        print(f"== {name}", flush=True)
        start = time.monotonic()
        counts = stages[name]()
        results.append((name, time.monotonic() - start, counts))
    kept.write_text(json.dumps(results))

    total = collections.Counter()
    print()
    for name, seconds, counts in results:
        print(f"  {name:9}{seconds:4.0f} s  {describe(collections.Counter(counts)) if counts else 'ok'}")
        total.update(counts)
    print(describe(total))
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(STAGES, sys.argv[1:]))
