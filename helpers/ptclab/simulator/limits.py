"""The simulator's limits, and the lock for the caches and counters that keep within them.

The service's own limits are not published, so these are our choice.
"""

import os
import threading

MB = 1_000_000

REQUEST_BYTES = 32 * MB
INPUT_ITEMS = 20_000
TOOLS = 1_000
OUTPUT_CHARACTERS = 10_485_760  # the service's limit for one tool output

CODE_CHARACTERS = 100_000
CALLS = 2_000
ARGUMENT_CHARACTERS = 2 * MB  # for all the calls of one program
TEXT_CHARACTERS = 1 * MB
CPU_SECONDS = 2  # between two pauses
WALL_SECONDS = 20  # in case the worker is stuck without computing
HEAP_BYTES = 128 * MB
BUFFER_BYTES = 256 * MB  # growth of the whole worker, which catches what lives outside the heap

CACHED_PROGRAMS = 64
CACHED_CHARACTERS = 64 * MB  # of the tool outputs that those programs were given
WORKER_BYTES = 512 * MB
STORED_BYTES = 64 * MB

LOCK = threading.Lock()
"""It is held for moments only."""
# A fork copies a lock but not the thread that holds it, so a fork waits until this one is free.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )
