# SPDX-License-Identifier: MIT
"""Whatever happens to the agent, and however a request ends, PHP behaves as if no agent had been there."""
import collections
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from support import bpf
from support.flashlamp import FLASHLAMP, Agent, Collector, record_command
from support.php import DEBIAN_PHP, Fpm
from support.pprof import Profile
from support.process import wait_for

N_LIVES = 100
PRELUDE = """<?php
function work() { for ($i = $sum = 0; $i < 200000; $i++) $sum += $i; echo $sum, "\\n"; }
register_shutdown_function('work');
work();
"""
# The rest of each script, and what its response must say.
ENDINGS = {
    "plain": ("usleep(500); echo 'done';", "done"),
    "exit": ("array_map(function () { work(); exit('bye'); }, [1]);", "bye"),
    "fatal": ("trigger_error('doomed', E_USER_ERROR);", "Fatal error: doomed"),
    "exception": ("(function () { work(); throw new Exception('lost'); })();", "Uncaught Exception: lost"),
    "memory": ("function down() { down(); } down();", "Allowed memory size"),
    "fibers": ("""$fiber = new Fiber(function () { for (;;) Fiber::suspend(md5('x')); });
                  for ($fiber->start(), $i = 0; $i < 5000; $i++) $last = $fiber->resume();
                  echo "switched $i";""", "switched 5000"),
    "timeout": ("set_time_limit(1); for (;;);", "Maximum execution time"),
}


class Load:
    """Requests from two threads, each compared with what it gave before any agent ran."""

    def __init__(self, lab, fpm):
        self.fpm = fpm
        self.scripts = {name: lab.write(f"{name}.php", PRELUDE + code) for name, (code, _) in ENDINGS.items()}
        self.expected = {name: self.fetch(name) for name in ENDINGS}
        for name, (_, text) in ENDINGS.items():
            assert text in self.expected[name][1]

        self.served = collections.Counter(dict.fromkeys(ENDINGS, 0))
        self.stopping = threading.Event()
        pool = lab.enter_context(ThreadPoolExecutor(2))
        lab.callback(self.stopping.set)
        self.threads = [pool.submit(self.repeat, [name for name in ENDINGS if name != "timeout"], 0.005),
                        pool.submit(self.repeat, ["timeout"], 2)]

    def fetch(self, name, headers=None):
        response = self.fpm.request(self.scripts[name], headers=headers)
        return response.status, response.text, response.stderr, response.headers.items()

    def repeat(self, names, pause_s):
        while not self.stopping.is_set():
            for name in names:
                debug = {"X-Wikimedia-Debug": "excimer"} if self.served[name] % 3 == 0 else None
                assert self.fetch(name, debug) == self.expected[name]
                self.served[name] += 1
            self.stopping.wait(pause_s)

    def wait_for_a_round(self):
        def has_moved():
            for thread in self.threads:
                assert not thread.done() or thread.result()
            return self.served.total() >= target

        target = self.served.total() + len(ENDINGS)
        wait_for(has_moved, "PHP to serve requests", interval_s=0.005)

    def stop(self):
        self.stopping.set()
        for thread in self.threads:
            thread.result()


def stop(agent, load):
    agent.stop()


def kill(agent, load):
    assert agent.process.stop(signal.SIGKILL) == -signal.SIGKILL, agent.process.stderr


def freeze_then_stop(agent, load):
    agent.process.freeze()
    load.wait_for_a_round()
    agent.process.thaw()
    stop(agent, load)


def freeze_then_kill(agent, load):
    agent.process.freeze()
    load.wait_for_a_round()
    kill(agent, load)


def test_a_hundred_agents_come_and_go_unnoticed(lab):
    fpm = Fpm(lab, workers=3, opcache=True,
              ini={"opcache.huge_code_pages": 1, "memory_limit": "8M", "html_errors": 0})
    workers, collector, load = fpm.workers(), Collector(lab), Load(lab, fpm)
    flags = ("-r", 999, "--debug-header", "X-Wikimedia-Debug")
    state_dir = lab.folder("state")
    seeded, objects, start_s = random.Random(1), set(), 0

    for life in range(N_LIVES):
        if life % 5 == 4:
            # Killed at some point of its start, with its programs half attached.
            process = lab.start([FLASHLAMP, "agent", "-p", fpm.pid, "--config", os.devnull,
                                 "--collector", collector.url, "--state-dir", state_dir, *flags])
            time.sleep(seeded.uniform(0, start_s))
            objects |= bpf.objects(process.pid)
            assert process.stop(signal.SIGKILL) == -signal.SIGKILL, process.stderr
            continue
        started = time.monotonic()
        agent = Agent(lab, *flags, pid=fpm.pid, collector=collector, state_dir=state_dir)
        start_s = time.monotonic() - started
        load.wait_for_a_round()
        objects |= bpf.objects(agent.pid)
        (stop, kill, freeze_then_stop, freeze_then_kill)[life % 5](agent, load)
    load.stop()

    assert min(load.served.values()) > 0
    assert fpm.workers() == workers and "exited" not in fpm.log
    assert collector.profile().label_values("entry") == {f"{name}.php" for name in ENDINGS}
    assert {kind for kind, _ in objects} == set(bpf.GET_NEXT_ID)
    wait_for(lambda: not any(bpf.exists(*each) for each in objects), "the kernel to free the BPF objects")


def test_php_under_a_strict_seccomp_filter_is_profiled_and_lives(lab):
    """In strict mode, any system call but read, write, exit and sigreturn is fatal."""
    path = lab.write("strict.php", """<?php
        $libc = FFI::cdef('int prctl(int, long); long write(int, const char *, long);
                           long syscall(long, long);');
        function confined() { for ($i = 0; $i < 3e7; $i++); }
        $libc->prctl(22, 1) === 0 or exit(1);
        confined();
        $libc->write(1, 'alive', 5);
        $libc->syscall(60, 0);""")
    process, output = record_command(lab, DEBIAN_PHP.command(path, extensions=("ffi",)), "-r", 999)
    assert process.stdout == "alive" and Profile(output).total("confined") > 0
