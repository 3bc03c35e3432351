"""A made-up job whose shape can be dialled, run on the simulator to find where programs pay."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import cycle, islice
from typing import Any

import pandas as pd
from openai import OpenAI

from ..comparison.transcript import Transcript
from ..estimates import CONTEXT_WINDOW, DEFAULT_TIMING, EXAMPLE_PRICES, Prices, Timing
from ..loop.run import run
from ..simulator import Plan, Program, Script
from ..tools.tool import MODES, AnyTool, Mode, tool
from .offline import scripted

CALL_COUNTS = (1, 2, 4, 8, 16, 32)
QUESTION = "Add up the values of records 1 to {calls}, fetching them in {rounds} rounds."

_FILLER = ["parcel", "left", "the", "depot", "on", "time", "and", "is", "in", "good", "order"]
# The records form chains, each `rounds` long, and only a record knows the next one in its chain.
_PROGRAM = """
let ids = [], total = 0;
for (let id = 1; id <= calls; id += rounds) ids.push(id);
while (ids.length) {
  const records = await Promise.all(ids.map(id => tools.get_record({ id })));
  total += records.reduce((sum, record) => sum + record.value, 0);
  ids = records.map(record => record.next_id).filter(id => id && id <= calls);
}
text(total);
"""


@dataclass
class Record:
    value: int
    next_id: int | None
    notes: str


def break_even(
    result_tokens: int = 50,
    depth: int = 1,
    prices: Prices = EXAMPLE_PRICES,
    timing: Timing = DEFAULT_TIMING,
    counts: Sequence[int] = CALL_COUNTS,
) -> pd.DataFrame:
    """Estimate the range of cost and seconds for each mode and number of calls.

    Each result is padded with about `result_tokens` tokens. The calls are shared among `depth`
    rounds, each of which needs the results of the one before. A run that would not fit the
    context window has no figures.
    """
    if not (0 <= result_tokens <= 20_000 and depth >= 1):
        raise ValueError("result_tokens must be from 0 to 20,000, and depth at least 1.")
    rows = []
    for calls in counts:
        for mode in MODES:
            # Plain calling waits for every call anyway, so its runs serve every depth.
            rounds = 1 if mode == "plain" else min(depth, calls)
            took = transcript(mode, calls, result_tokens, rounds)
            fits = max(took.prompts()) <= CONTEXT_WINDOW
            figures = took.estimate(prices, timing) if fits else {}
            rows.append({"mode": mode, "calls": calls, **figures})
    ranges = ["cost_low", "cost_high", "seconds_low", "seconds_high"]
    frame = pd.DataFrame(rows, columns=["mode", "calls", "cost", "seconds", *ranges])
    return frame.assign(figures="estimated", prices=prices.label)


@lru_cache(maxsize=4096)
def transcript(mode: Mode, calls: int, result_tokens: int, rounds: int) -> Transcript:
    question = QUESTION.format(calls=calls, rounds=rounds)
    budgets: dict[str, Any] = {"max_turns": calls + 2, "max_calls": calls}
    done = run(*_simulator(), question, [_tool(result_tokens, rounds)], mode=mode, **budgets)
    if done.answer != f"The total is {sum(range(calls + 1))}.":
        raise RuntimeError(f"The workload went wrong in {mode} mode: {done.answer}")
    return Transcript.of(done)


@lru_cache
def _tool(result_tokens: int, rounds: int) -> AnyTool:
    notes = " ".join(islice(cycle(_FILLER), result_tokens))

    @tool
    def get_record(id: int) -> Record:
        """Return one record."""
        return Record(id, id + 1 if id % rounds else None, notes)

    return get_record


def _add_up(calls: str, rounds: str) -> Script:
    total = yield Program(_PROGRAM, calls=int(calls), rounds=int(rounds))
    return f"The total is {total}."


@cache
def _simulator() -> tuple[OpenAI, str]:
    return scripted([Plan(QUESTION, _add_up)])
