"""Start the worker process, talk to it, and kill it when a program takes too much."""

import io
import json
import os
import queue
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import cast

import psutil

from ...common import Item
from .. import limits

OUT_OF_MEMORY = (
    f"The program exceeded the memory limit of {limits.HEAP_BYTES // limits.MB} MB of heap, "
    f"or {limits.BUFFER_BYTES // limits.MB} MB in all."
)
OUT_OF_TIME = f"The program exceeded the time limit of {limits.CPU_SECONDS} s between pauses."

# All that the worker gets of the environment: what Python needs to start and to find V8.
INHERITED_VARIABLES = (
    *("PATH", "HOME", "PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE"),
    *("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"),
    *("SYSTEMROOT", "WINDIR", "APPDATA", "USERPROFILE", "TEMP", "TMP"),  # Windows
)


class LimitExceeded(Exception):
    pass


class Worker:
    """Once its process has gone, its methods raise `EOFError` or `psutil.Error`."""

    def __init__(self) -> None:
        environment = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
        self._child = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment | {"TZ": "UTC", "LC_ALL": "en_US.UTF-8"},
        )
        self._input = cast(io.BufferedWriter, self._child.stdin)
        self._output = cast(io.BufferedReader, self._child.stdout)
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._read, name="ptclab-worker", daemon=True).start()
        if not (greeting := self._replies.get()):
            command = 'python -c "import py_mini_racer as v8; v8.MiniRacer().close()"'
            raise RuntimeError(f"V8 did not start. To see why, run: {command}")
        # In a Windows virtual environment the child is only a launcher for the real process.
        self.process = psutil.Process(json.loads(greeting)["pid"])

    def memory(self) -> int:
        return int(self.process.memory_info().rss)

    def ask(self, command: Item, memory_ceiling: int) -> Item:
        """Send one command and watch the process until it replies."""
        cpu_ceiling = self._cpu_seconds() + limits.CPU_SECONDS
        deadline = time.monotonic() + limits.WALL_SECONDS
        with suppress(OSError):  # the end of its output says that it has gone
            self._input.write(json.dumps(command).encode() + b"\n")
            self._input.flush()
        line = None
        while line is None:
            try:
                line = self._replies.get(timeout=0.02)
            except queue.Empty:
                if self._cpu_seconds() > cpu_ceiling or time.monotonic() > deadline:
                    raise LimitExceeded(OUT_OF_TIME) from None
            if self.memory() > memory_ceiling:
                raise LimitExceeded(OUT_OF_MEMORY)
        if not line.endswith(b"\n"):
            raise EOFError
        report: Item = json.loads(line)
        if report["out_of_memory"]:
            raise LimitExceeded(OUT_OF_MEMORY)
        return report

    def kill(self) -> None:
        self._child.kill()
        with suppress(OSError):
            self._input.close()
        self._child.wait()

    def disown(self) -> None:
        """In a forked child, let go of the parent's worker without writing to it or ending it."""
        # Closing a buffer would flush it, or wait for a thread that the fork left behind.
        self._input.raw.close()
        self._output.raw.close()
        self._child.poll()  # finds that it is no child of ours, so `Popen` does not warn of it

    def _cpu_seconds(self) -> float:
        return float(sum(self.process.cpu_times()[:2]))

    def _read(self) -> None:
        with self._output:
            for line in self._output:
                self._replies.put(line)
        self._replies.put(b"")
