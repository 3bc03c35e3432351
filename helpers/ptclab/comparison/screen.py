"""`screen` estimates, from an agent's log, what parallel calls and programs would save."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from os import PathLike
from typing import TYPE_CHECKING, Any

from ..estimates import EXAMPLE_PRICES, Prices
from .logs import Event, Record, read_conversations
from .transcript import CONVERSATION_COLUMNS, ToolCall, Transcript, Turn, conversation_figures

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

    from .progress import progress

    names = [writes] if isinstance(writes, str) else list(writes)
    if not all(isinstance(name, str) for name in names):
        raise TypeError("writes takes the tools' names as text, such as ['cancel_order'].")
    conversations = read_conversations(logs)
    called = Counter(e.name for each in conversations for e in each.events if e.kind == "call")
    defined = {tool["name"] for each in conversations for tool in each.tools}
    unknown = [name for name in names if name not in called and name not in defined]
    reads = sorted(called.keys() - names)
    _refuse_misspelt(unknown, reads)

    rows = []
    with progress(len(conversations), "Estimating") as advance:
        for conversation in conversations:
            transcript = _transcript(conversation, names)
            row = {"conversation": conversation.number, "lacked": _lacked(conversation)}
            rows.append(row | conversation_figures(transcript, prices))
            advance()
    frame = pd.DataFrame(rows, columns=CONVERSATION_COLUMNS)

    turns, calls = frame.model_turns.sum(), called.total()
    print(f"Conversations: {len(frame):,}. Model turns: {turns:,}. Tool calls: {calls:,}.")
    if not calls:
        print("The log has no tool calls, so neither parallel calls nor programs have any to save.")
    if reads:
        print("Taken for reads (add to `writes` any that changes something):", ", ".join(reads))
    if unknown:
        print("In `writes`, but nowhere in the log:", ", ".join(unknown))
    return frame


def _refuse_misspelt(unknown: list[str], reads: list[str]) -> None:
    """A rare write may be absent from a log. One that resembles a read is taken for a slip."""
    for name in unknown:
        containing = [read for read in reads if name.casefold() in read.casefold()]
        if meant := containing or get_close_matches(name, reads, cutoff=0.8):
            raise ValueError(
                f"writes names {name!r}, which is nowhere in the log. Did you mean {meant[0]!r}? "
                f"If not, take {name!r} out of writes."
            )


def _transcript(conversation: Record, writes: Collection[str]) -> Transcript:
    events = [event for event in conversation.events if event.kind != "unpriced"]
    start = next((n for n, event in enumerate(events) if event.kind != "system"), len(events))
    turns = []
    heard: list[Event] = []
    for turn in _by_turn(events[start:]):
        calls, results = _of_kind(turn, "call"), _of_kind(turn, "result")
        if len(results) > len(calls):
            raise ValueError(
                f"{conversation.place} has a tool's result with no call before it. "
                "A record must hold its conversation from the start."
            )
        if calls or _of_kind(turn, "assistant"):
            answered = [
                ToolCall(call.name, call.text, result, call.name in writes)
                for call, result in zip(calls, _in_order_of(calls, results), strict=True)
            ]
            turns.append(Turn(_joined(heard), _joined(_of_kind(turn, "assistant")), answered))
        heard = _of_kind(turn, "user", "system")
    return Transcript(_joined(events[:start]), conversation.tools, turns)


def _by_turn(events: list[Event]) -> Iterator[list[Event]]:
    """Yield what the model wrote in one turn, with all that followed before it wrote again."""
    turn: list[Event] = []
    for event in events:
        if turn and event.by_model and not turn[-1].by_model:
            yield turn
            turn = []
        turn.append(event)
    yield turn


def _in_order_of(calls: list[Event], results: list[Event]) -> list[str]:
    """Give each call its result: by id where one agrees, else in order, and "" if none is left."""
    by_id: dict[str, deque[str]] = defaultdict(deque)
    strays: deque[str] = deque()
    wanted = Counter(call.call_id for call in calls)
    for result in results:
        fits = len(by_id[result.call_id]) < wanted[result.call_id]
        (by_id[result.call_id] if fits else strays).append(result.text)
    return [(by_id[call.call_id] or strays or deque([""])).popleft() for call in calls]


def _of_kind(events: list[Event], *kinds: str) -> list[Event]:
    return [event for event in events if event.kind in kinds]


def _joined(events: list[Event]) -> str:
    return "\n".join(event.text for event in events)


def _lacked(conversation: Record) -> str:
    kinds = Counter(event.kind for event in conversation.events)
    unpriced = {event.name for event in _of_kind(conversation.events, "unpriced")} - {"reasoning"}
    gaps = {
        "reasoning tokens": True,
        "instructions": not kinds["system"],
        "tool definitions": not conversation.tools,
        "the result of a call": kinds["result"] < kinds["call"],
        "a reply to the last message": conversation.events[-1].kind in ("user", "result"),
    }
    named = [gap for gap, lacking in gaps.items() if lacking]
    return "; ".join(named + [f"the tokens of {name}" for name in sorted(unpriced)])
