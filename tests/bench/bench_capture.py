# SPDX-License-Identifier: MIT
"""Whether the agent keeps up with a large host, and how soon it serves a debug request."""
import json
import time

from report import main
from support import BUILD
from support.flashlamp import Agent, Collector
from support.mediawiki import PAGES, MediaWiki
from support.php import Fpm
from support.process import wait_for

CORES, SECONDS = 128, 10
STEP_US, N_STEPS = 100, 200


def replay(lab, report):
    """MediaWiki's recorded events, copied up to 128 busy cores, through the agent to its envelopes"""
    fpm, nginx = MediaWiki(lab).serve(workers=2)
    runs = []
    for _ in report.rounds:
        process = lab.start([BUILD / "bench/replay", fpm.pid, SECONDS, CORES])
        end = time.monotonic() + SECONDS + 0.5
        while time.monotonic() < end:
            for page in PAGES:
                nginx.request(page)
        assert process.wait() == 0, process.stderr
        runs.append(json.loads(process.stdout))
        assert runs[-1]["php_s"] >= CORES * SECONDS and runs[-1]["lost"] == 0, runs[-1]

    def per_second(key):
        return (run[key] * CORES / run["php_s"] for run in runs)

    report.row("The agent, of one core", (100 * seconds for seconds in per_second("agent_s")), "%", 100)
    report.row("Events in", (size / 1e6 for size in per_second("event_bytes")), "MB/s")
    report.row("Envelopes out", (size / 1e6 for size in per_second("envelope_bytes")), "MB/s")
    report.row("Windows", per_second("windows"), "/s")
    report.row("Peak resident memory, the recording included", (run["peak_kib"] / 1e3 for run in runs), "MB")


def debug(lab, report):
    """A debug request whose stack tells the time: a new function every 100 us"""
    steps = "".join(f"function step{i}($end) {{ while (hrtime(true) < $end); }}\n" for i in range(N_STEPS))
    script = lab.write("clock.php", f"""<?php {steps}
        $start = hrtime(true) - (microtime(true) - $_SERVER['REQUEST_TIME_FLOAT']) * 1e9;
        for ($i = 0; $i < {N_STEPS}; $i++) {{ "step$i"($start + ($i + 1) * {STEP_US * 1000}); }}""")
    fpm, collector = Fpm(lab, opcache=True), Collector(lab)
    Agent(lab, "--debug-header", "X-Profile", collector=collector, flush_interval_s=None)
    fpm.request(script)

    first_ms, stored_ms = [], []
    for number in range(10 * len(report.rounds)):
        fpm.request(script, headers={"X-Profile": "1", "X-Request-Id": f"r{number}"})
        ended = time.monotonic()
        profile = wait_for(lambda: collector.profile(request_id=f"r{number}"), "a profile", interval_s=0.002)
        stored_ms.append(1000 * (time.monotonic() - ended))
        first = min(int(name[4:]) for name in profile.functions() if name.startswith("step"))
        first_ms.append((first + 1) * STEP_US / 1000)
    report.row("From its start to its first sample", first_ms, "ms", 2)
    report.row("From its end until the collector serves it", stored_ms, "ms", 1000)


if __name__ == "__main__":
    main(replay, debug)
