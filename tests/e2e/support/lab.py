# SPDX-License-Identifier: MIT
"""A temporary folder and the processes started in it, all gone at the end."""
import contextlib
import itertools
import shutil
import tempfile
from pathlib import Path

from .process import TIMEOUT_S, Process


class Lab(contextlib.ExitStack):
    """Unlike pytest's tmp_path, `dir` is short enough for Unix sockets and readable by every user."""

    def __init__(self, parent=None):
        super().__init__()
        self.dir = Path(tempfile.mkdtemp(prefix="flashlamp-", dir=parent)).resolve()
        self.dir.chmod(0o755)
        self.callback(shutil.rmtree, self.dir, ignore_errors=True)
        self.processes = []
        self._serial = itertools.count(1)

    def folder(self, name, mode=0o755):
        """A new, empty folder."""
        path = self.dir / f"{name}-{next(self._serial)}"
        path.mkdir()
        path.chmod(mode)
        return path

    def write(self, name, content):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def start(self, argv, **options):
        """The options are Popen's, but `env` adds to the environment."""
        process = Process(argv, self.folder("process"), **options)
        self.callback(process.close)
        self.processes.append(process)
        return process

    def run(self, argv, check=True, timeout_s=TIMEOUT_S, **options):
        process = self.start(argv, **options)
        if process.wait(timeout_s) != 0 and check:
            raise RuntimeError(f"{process.name} ended with {process.returncode}:\n"
                               f"{process.stderr[-4000:]}{process.stdout[-2000:]}")
        return process

    def logs(self):
        return "\n".join(f"$ {' '.join(process.argv)}\n{process.stderr[-4000:]}"
                         for process in self.processes[-12:])
