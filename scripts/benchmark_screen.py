"""Time `screen` on generated logs, each in a process of its own, and check its aims.

10,000 conversations take under 30 s and 1 GB, and ten times the log at most 12 times the CPU.
"""

import contextlib
import io
import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from random import Random
from statistics import median

from ptclab import screen
from ptclab.common import Item
from ptclab.course.shop_logs import shop_logs

MOST_SECONDS, MOST_MEGABYTES, MOST_GROWTH = 30, 1000, 12
REPEATS = 3
WRITES = ["cancel_order"]


def long_conversations(size: int) -> Iterator[Item]:
    """Four of the shop's questions in a row, with ids that no other conversation has."""
    parts = shop_logs(4 * size)
    for number, four in enumerate(zip(*[parts] * 4, strict=True)):
        messages = four[0]["messages"][:1] + [m for part in four for m in part["messages"][1:]]
        text = json.dumps(messages).replace("ord_", f"o{number}_").replace("sku_", f"s{number}_")
        yield four[0] | {"messages": json.loads(text)}


def a_record_for_each_request(size: int) -> Iterator[Item]:
    """Every request repeats its history, and all of them are shuffled together."""
    requests = [
        record | {"messages": record["messages"][:end]}
        for record in shop_logs(size)
        for end, message in enumerate(record["messages"], 1)
        if message["role"] == "assistant"
    ]
    Random(0).shuffle(requests)
    return iter(requests)


def one_conversation(size: int) -> Iterator[Item]:
    """All of the questions in a single conversation."""
    parts = list(shop_logs(size))
    yield parts[0] | {"messages": [m for part in parts for m in part["messages"][1:]]}


def write_log(make: Callable[[int], Iterator[Item]], size: int, path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record) + "\n" for record in make(size))


def measure(path: Path) -> tuple[float, float, float, int]:
    """Return the seconds, the CPU seconds, the peak megabytes and the rows of one screening."""
    with contextlib.redirect_stdout(io.StringIO()):
        screen(shop_logs(1), WRITES)  # loads pandas and the tokeniser, which would hide the growth
        started, started_cpu = time.perf_counter(), time.process_time()
        rows = len(screen(path, WRITES))
    seconds, cpu = time.perf_counter() - started, time.process_time() - started_cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # bytes on macOS, else kilobytes
    return seconds, cpu, peak / (1e6 if sys.platform == "darwin" else 1e3), rows


def main() -> int:
    missed = False
    fresh_processes = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, fresh_processes as pool:
        path = Path(folder, "log.jsonl")
        for make in (long_conversations, a_record_for_each_request, one_conversation):
            cpu_seconds = []
            for size in (1_000, 10_000):
                pool.submit(write_log, make, size, path).result()
                trials = [pool.submit(measure, path).result() for _ in range(REPEATS)]
                seconds, cpu, megabytes, rows = map(median, zip(*trials, strict=True))
                assert rows == (1 if make is one_conversation else size)
                print(
                    f"{make.__name__}({size:,}): a file of {path.stat().st_size / 1e6:.0f} MB "
                    f"takes {seconds:.1f} s ({cpu:.1f} s of CPU) and {megabytes:.0f} MB"
                )
                cpu_seconds.append(cpu)
            growth = cpu_seconds[1] / cpu_seconds[0]
            print(f"  Ten times the log takes {growth:.1f} times the CPU (aim: {MOST_GROWTH})")
            missed |= seconds > MOST_SECONDS or megabytes > MOST_MEGABYTES or growth > MOST_GROWTH
    print("An aim was missed." if missed else "Every aim was met.")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
