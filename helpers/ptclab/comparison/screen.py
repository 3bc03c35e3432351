"""`screen` estimates, from an agent's log, what parallel calls and programs would save."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import groupby
from os import PathLike
from typing import TYPE_CHECKING, Any

from ..estimates import EXAMPLE_PRICES, Prices
from .display import progress
from .logs import Event, Record, read_conversations, trimmed
from .transcript import (
    LONG_PROGRAM,
    SHORT_PROGRAM,
    ToolCall,
    Transcript,
    Turn,
    break_even_tokens,
    prefix_tokens,
    reads_for_a_program,
)

if TYPE_CHECKING:
    import pandas as pd


def screen(
    logs: str | PathLike[str] | Iterable[Any],
    writes: Iterable[str],
    prices: Prices = EXAMPLE_PRICES,
) -> pd.DataFrame:
    """Return a row for each logged conversation: its cost as logged, in parallel and with programs.

    `logs` is the path of a JSON or JSON Lines file, or an iterable of records. `writes` names the
    tools that change something, and may be empty. No tool is run, and nothing is sent.
    """
    import pandas as pd

    names = [writes] if isinstance(writes, str) else list(writes)
    if not all(isinstance(name, str) for name in names):
        raise TypeError("writes takes the tools' names as text, such as ['cancel_order'].")
    conversations = read_conversations(logs)
    called = Counter(e.name for each in conversations for e in each.events if e.kind == "call")
    defined = {tool["name"] for each in conversations for tool in each.tools}
    unknown = [name for name in names if name not in called and name not in defined]
    reads = sorted(called.keys() - names)
    _refuse_misspelt(unknown, reads)

    rows, cut = [], trimmed(conversations)
    with progress(len(conversations), "Estimating") as bar:
        for conversation in conversations:
            transcript = _transcript(conversation, names)
            row = {"conversation": conversation.number} | conversation_figures(transcript, prices)
            rows.append(row | {"lacked": _lacked(conversation, conversation.number in cut)})
            bar.update()
    frame = pd.DataFrame(rows)

    turns, calls = frame.model_turns.sum(), called.total()
    print(f"Conversations: {len(frame):,}. Model turns: {turns:,}. Tool calls: {calls:,}.")
    if not calls:
        print("The log has no tool calls, so neither parallel calls nor programs have any to save.")
    if cut:
        print(f"Records with trimmed history, which count earlier turns again: {len(cut):,}.")
    if reads:
        print("Taken for reads (add to `writes` any that changes something):", ", ".join(reads))
    if unknown:
        print("In `writes`, but nowhere in the log:", ", ".join(unknown))
    return frame


def conversation_figures(logged: Transcript, prices: Prices) -> dict[str, Any]:
    """Return the estimates for one row of `screen`'s frame, with the prefix in the cache."""
    parallel, programs = logged.in_parallel(), logged.with_programs()
    usage = logged.usage(warm=True)
    cost_parallel = prices.cost(parallel.usage(warm=True))
    low = prices.cost(programs.with_longer_programs(SHORT_PROGRAM).usage(warm=True))
    high = prices.cost(programs.with_longer_programs(LONG_PROGRAM).usage(warm=True))
    calls = [call for turn in logged.turns for call in turn.calls]
    grouped = [call for stretch in logged.stretches for call in reads_for_a_program(stretch)]
    return {
        "model_turns": len(logged.turns),
        "tool_calls": len(calls),
        "cost": prices.cost(usage),
        "cost_parallel": cost_parallel,
        "cost_programs_low": low,
        "cost_programs_high": high,
        "break_even_tokens": break_even_between(cost_parallel, low, high),
        "model_turns_parallel": len(parallel.turns),
        "programs": len(programs.programs),
        **vars(usage),
        "cold_start_cost": logged.cold_start_cost(prices),
        "cold_start_cost_programs": programs.cold_start_cost(prices),
        "reads": _tally(call for call in calls if not call.writes),
        "writes": _tally(call for call in calls if call.writes),
        "grouped_reads": _tally(grouped),
        "prices": prices.label,
        "rates": str(prices),
    }


def break_even_between(direct: float, with_short: float, with_long: float) -> float:
    """Return the length at which programs cost what direct calls do. It is NaN with no program."""
    cost_per_token = (with_long - with_short) / (LONG_PROGRAM - SHORT_PROGRAM)
    return break_even_tokens(SHORT_PROGRAM, direct - with_short, cost_per_token)


def _tally(calls: Iterable[ToolCall]) -> str:
    return json.dumps(Counter(call.name for call in calls), ensure_ascii=False)


def _refuse_misspelt(unknown: list[str], reads: list[str]) -> None:
    """A rare write may be absent from a log. One that resembles a read is taken for a slip."""
    for name in unknown:
        if not re.fullmatch(r"[\w.-]+", name):
            raise ValueError(f"writes takes each tool's whole name, and {name!r} cannot be one.")
        containing = [read for read in reads if name.casefold() in read.casefold()]
        if meant := containing or get_close_matches(name, reads, cutoff=0.8):
            raise ValueError(
                f"writes names {name!r}, which is nowhere in the log. Did you mean {meant[0]!r}? "
                f"If not, take {name!r} out of writes."
            )


def _transcript(conversation: Record, writes: Collection[str]) -> Transcript:
    """Pair each run of the model's events with the results and the words that followed it."""
    events = [event for event in conversation.events if event.kind != "unpriced"]
    runs = [list(run) for _, run in groupby(events, lambda e: e.kind in ("assistant", "call"))]
    by_others, by_model = [*runs[::2], []], runs[1::2]
    _answers([], by_others[0], conversation.place)  # refuses a result before any call
    heard, turns = _text_of(by_others[0], "user"), []
    for written, followed in zip(by_model, by_others[1:], strict=False):
        calls = [event for event in written if event.kind == "call"]
        answers = _answers(calls, followed, conversation.place)
        answered = [
            ToolCall(call.name, call.text, answer, call.name in writes)
            for call, answer in zip(calls, answers, strict=True)
        ]
        turns.append(Turn.of(heard, _text_of(written, "assistant"), answered))
        heard = _text_of(followed, "user", "system")
    instructions = _text_of(by_others[0], "system")
    return Transcript(prefix_tokens(instructions, conversation.tools), turns, instructions)


def _answers(calls: list[Event], followed: list[Event], place: str) -> list[str]:
    """Give each call its result: by id where the ids agree, else in order, and "" for none."""
    results = [event for event in followed if event.kind == "result"]
    if len(results) > len(calls):
        raise ValueError(
            f"{place} has a tool's result with no call before it. "
            "A record must hold its conversation from the start."
        )
    by_id = {result.call_id: result.text for result in results}
    if len(by_id.keys() & {call.call_id for call in calls}) == len(results):
        return [by_id.pop(call.call_id, "") for call in calls]
    return [result.text for result in results] + [""] * (len(calls) - len(results))


def _text_of(events: list[Event], *kinds: str) -> str:
    return "\n".join(event.text for event in events if event.kind in kinds and event.text)


def _lacked(conversation: Record, is_trimmed: bool) -> str:
    kinds = Counter(event.kind for event in conversation.events)
    unpriced = {e.name for e in conversation.events if e.kind == "unpriced"} - {"reasoning"}
    gaps = {
        "reasoning tokens": True,
        "instructions": not _text_of(conversation.events, "system"),
        "tool definitions": not conversation.tools,
        "the result of a call": kinds["result"] < kinds["call"],
        "the start of a trimmed history, so that turns count twice": is_trimmed,
        "a reply to the last message": conversation.events[-1].kind in ("user", "result"),
    }
    named = [gap for gap, lacking in gaps.items() if lacking]
    return "; ".join(named + [f"the tokens of {name}" for name in sorted(unpriced)])
