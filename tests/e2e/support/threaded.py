# SPDX-License-Identifier: MIT
"""One application under each server whose workers are threads."""
import contextlib
import fcntl
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .flashlamp import Agent, Collector
from .frankenphp import FrankenPhp, thread_safe_php
from .process import wait_for
from .servers import Apache
from .site import Site

FRANKENPHP_MODES = ("classic", "worker")
SERVERS = (*FRANKENPHP_MODES, "apache")

# getrusage() counts the whole process, so these go by the scheduler's account of the thread.
FUNCTIONS = """
function cpu_ms() { return (int)file_get_contents('/proc/thread-self/schedstat') / 1e6; }
function burn($ms) {
    for ($end = cpu_ms() + $ms; cpu_ms() < $end;) {
        for ($i = 0; $i < 100000; $i++);
    }
}
function pass($gate) { flock(fopen($gate, 'r'), LOCK_SH); }
"""


def page(lab, name, **steps):
    """NAME.php, which runs each step's code in a function work_STEP. A worker can include it many times."""
    return lab.write(f"{name}.php", "<?php " + "".join(
        f"if (!function_exists('work_{step}')) {{ function work_{step}() {{ {code} }} }} work_{step}();"
        for step, code in steps.items()))


class Application:
    """Answers /NAME with NAME.php of lab.dir. A worker runs `start_up` before its first request.

    `kind` is one of SERVERS, and the options are FrankenPhp's or Apache's.
    """

    def __init__(self, lab, kind, threads=2, start_up="", ini=None, **options):
        root = lab.folder("public")
        self.index = root / "index.php"
        main = f"{start_up} while (frankenphp_handle_request('handle'));" if kind == "worker" else "handle();"
        self.index.write_text(f"""<?php {FUNCTIONS}
            function handle() {{
                require '{lab.dir}/' . basename(strtok($_SERVER['REQUEST_URI'], '?')) . '.php';
            }}
            {main}""")
        options = {"opcache": True, **options,
                   "ini": {"max_execution_time": 600, "display_errors": 0, "log_errors": 0, **(ini or {})}}
        if kind == "apache":
            self.server = Apache(lab, root, thread_safe_php(), threads, modules=("dir",),
                                 config="FallbackResource /index.php", **options)
        else:
            self.server = FrankenPhp(lab, root, threads, self.index if kind == "worker" else None, **options)
        self.pid = self.server.pid

    def request(self, path, request_id, headers=None, uri=None, **options):
        headers = {**({"X-Request-Id": request_id} if request_id else {}), **(headers or {})}
        return self.server.request(uri or f"/{path.stem}", headers, **options)


class ThreadedSite(Site):
    """An Application, an agent and a collector. With None, the agent watches what the test starts next."""

    def __init__(self, lab, application, *flags, **options):
        self.application = application
        self.collector = Collector(lab)
        self.agent = Agent(lab, *flags, collector=self.collector, pid=application and application.pid,
                           **options)

    def request(self, *arguments, **options):
        return self.application.request(*arguments, **options)


class Gate:
    """A lock that PHP's threads block on, in the statement `code`."""

    def __init__(self, lab):
        self.path = lab.write(lab.folder("gate") / "lock", "")
        self.code = f"pass('{self.path}');"

    def waiting(self):
        return len(re.findall(rf"-> FLOCK .*:{self.path.stat().st_ino} ", Path("/proc/locks").read_text()))

    @contextlib.contextmanager
    def holding(self, application, requests):
        """Sends `requests`, which maps IDs to pages. All of them stand at the gate until the block ends."""
        with ThreadPoolExecutor(len(requests)) as clients:
            with self.path.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                responses = [clients.submit(application.request, path, request_id)
                             for request_id, path in requests.items()]
                wait_for(lambda: self.waiting() == len(requests), f"{len(requests)} requests at the gate")
                yield
            assert {response.result().status for response in responses} == {200}
