# SPDX-License-Identifier: MIT
"""The command line and the output that the benchmarks share."""
import argparse
import os
import platform
import re
import statistics
import sys
from pathlib import Path

from support.bpf import timing_programs
from support.lab import Lab


class Report:
    def __init__(self, rounds):
        self.rounds = range(rounds)
        self.missed = []

    def row(self, name, values, unit, at_most=None):
        """The median of the values, their range, and whether the median meets its target."""
        values = list(values)
        median = statistics.median(values)
        spread = f"{min(values):.3g} to {max(values):.3g}" if len(values) > 1 else ""
        verdict = ""
        if at_most is not None:
            verdict = f"target {at_most:.3g}: {'met' if median <= at_most else 'MISSED'}"
            self.missed += [name.strip()] * (median > at_most)
        print(f"  {name:54}{median:9.3g} {unit:5} {spread:20}{verdict}".rstrip(), flush=True)
        return median

    def note(self, text):
        print(f"  {text}", flush=True)

    def finish(self):
        if self.missed:
            sys.exit("\nMissed: " + "; ".join(self.missed))


def main(*parts):
    """Each part is a function of a lab and a report, and the first line of its docstring is its heading."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(by_name)}; all by default")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(by_name):
        parser.error(f"no part is called {', '.join(unknown)}")

    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    print(f"{os.cpu_count()} CPUs ({processor}), Linux {platform.release()}, "
          f"load {os.getloadavg()[0]:.1f}; medians and ranges of {arguments.rounds} rounds")
    report = Report(arguments.rounds)
    for name in arguments.parts or by_name:
        print(f"\n{name}: {by_name[name].__doc__.splitlines()[0]}", flush=True)
        with Lab() as lab, timing_programs():
            by_name[name](lab, report)
    report.finish()
