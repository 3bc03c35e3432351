"""`screen` reads an agent's log, and estimates what parallel calls and programs would save."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence, Sized
from contextlib import suppress
from difflib import get_close_matches
from functools import cache, lru_cache
from io import TextIOWrapper
from itertools import groupby, pairwise
from math import isnan
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO, TypeGuard, get_args

from pydantic import BaseModel

from ..common import Item
from ..estimates import EXAMPLE_PRICES, Prices
from .display import progress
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

MAX_BYTES = 4_000_000_000
MAX_RECORDS = 1_000_000
TOO_LARGE = (
    f"The log is over the limit of {MAX_BYTES / 1e9:g} GB or {MAX_RECORDS:,} records. "
    "Screen a sample: a few thousand whole conversations are plenty."
)
RECORD_FORM = (
    'A record is a list of messages, or an object with that list as "messages" or "input". '
    "Lesson 13 shows how to take the messages out of an export."
)
MESSAGE_FORM = (
    'A message has the form of Chat Completions, {"role", "content", "tool_calls"}, of a '
    'Responses item, {"type": "function_call", "call_id", "name", "arguments"}, or of '
    'OpenTelemetry, {"role", "parts"}.'
)
TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
# A log names these, but does not say how many tokens they took.
ATTACHMENTS = ("image_url", "input_image", "input_audio", "input_file")
UNPRICED = ("file", "blob", "uri", "reasoning", "server_tool_call", "server_tool_call_response")
CHUNK = 1 << 20  # characters
BETWEEN_RECORDS = re.compile(r"[\s,\]\ufeff]*")  # joined files have a byte order mark inside


class Event(NamedTuple):
    """One thing that was said or done, in whichever form it was logged."""

    kind: str
    """One of system, user, assistant, call, result and unpriced."""
    text: str = ""
    name: str = ""
    call_id: str = ""


class Record(NamedTuple):
    number: int
    place: str
    events: list[Event]
    """The first is a system event, if only an empty one."""
    tools: list[Item]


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
    conversations = _read_conversations(logs)
    called = Counter(e.name for each in conversations for e in each.events if e.kind == "call")
    defined = {tool["name"] for each in conversations for tool in each.tools}
    unknown = [name for name in names if name not in called and name not in defined]
    reads = sorted(called.keys() - names)
    _refuse_misspelt(unknown, reads)

    rows, overlaps = [], _overlapping(conversations)
    with progress(len(conversations), "Estimating") as bar:
        for conversation in conversations:
            transcript = _transcript(conversation, names)
            row = {"conversation": conversation.number} | conversation_figures(transcript, prices)
            rows.append(row | {"lacked": _lacked(conversation, conversation.number in overlaps)})
            bar.update()
    frame = pd.DataFrame(rows)

    turns, calls = frame.model_turns.sum(), called.total()
    print(f"Conversations: {len(frame):,}. Model turns: {turns:,}. Tool calls: {calls:,}.")
    if not calls:
        print("The log has no tool calls, so neither parallel calls nor programs have any to save.")
    if overlaps:
        print(f"Records that overlap another, so that turns count twice: {len(overlaps):,}.")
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


def _lacked(conversation: Record, overlaps: bool) -> str:
    kinds = Counter(event.kind for event in conversation.events)
    unpriced = {e.name for e in conversation.events if e.kind == "unpriced"} - {"reasoning"}
    gaps = {
        "reasoning tokens": True,
        "instructions": not _text_of(conversation.events, "system"),
        "tool definitions": not conversation.tools,
        "the result of a call": kinds["result"] < kinds["call"],
        "a history that was not trimmed or rewritten, so that turns count twice": overlaps,
        "a reply to the last message": conversation.events[-1].kind in ("user", "result"),
    }
    named = [gap for gap, lacking in gaps.items() if lacking]
    return "; ".join(named + [f"the tokens of {name}" for name in sorted(unpriced)])


# Reading a log, in any of three forms, into the events of each conversation


def _read_conversations(logs: str | PathLike[str] | Iterable[Any]) -> list[Record]:
    """Return the longest record of each conversation, in the order of the log."""
    if hasattr(logs, "columns") and hasattr(logs, "to_dict"):  # a DataFrame, with a record a row
        logs = logs.to_dict("records")
    if isinstance(logs, str | PathLike):
        values = _values_in_file(Path(logs).expanduser())
    elif isinstance(logs, Sized) and len(logs) > MAX_RECORDS:
        raise ValueError(TOO_LARGE)
    else:
        values = (("", value) for value in ([logs] if isinstance(logs, dict) else logs))
    conversations = _merged(_record(number, *each) for number, each in enumerate(values, 1))
    if not conversations:
        raise ValueError(f"The log is empty. {RECORD_FORM}")
    return conversations


def _values_in_file(path: Path) -> Iterator[tuple[str, Any]]:
    """Yield the line and the value of each record in a JSON or JSON Lines file."""
    if (size := path.stat().st_size) > MAX_BYTES:
        raise ValueError(TOO_LARGE)
    with path.open("rb") as raw, progress(size, "Reading") as bar:
        file = TextIOWrapper(raw, json.detect_encoding(raw.peek(4)), errors="replace")
        for each in _json_values(file, enter_list=_is_list_of_records(file)):
            yield each
            bar.update(raw.tell() - bar.n)


def _is_list_of_records(file: TextIO) -> bool:
    """A list that opens a file holds the records, unless it holds messages and so is one."""
    if not file.read(CHUNK).lstrip().startswith("["):
        return False
    _, first = next(_json_values(file, enter_list=True), ("", None))
    return not (isinstance(first, dict) and "role" in first)


def _json_values(file: TextIO, enter_list: bool) -> Iterator[tuple[str, Any]]:
    """Decode one value at a time, so that a large file is never in memory whole."""
    file.seek(0)
    text = file.read(CHUNK)
    if enter_list:
        text = text.replace("[", " ", 1)
    decoder, done, line = json.JSONDecoder(), 0, 1
    while True:
        start = gap.end() if (gap := BETWEEN_RECORDS.match(text, done)) else done
        line += text.count("\n", done, start)
        try:
            value, done = decoder.raw_decode(text, start)
        except RecursionError:
            raise ValueError(f"The record in line {line} is nested too deeply to read.") from None
        except json.JSONDecodeError as error:
            # A fault in the last line that was read may only be where the chunk ends.
            if "\n" not in text[error.pos :] and (more := file.read(CHUNK + len(text) - start)):
                text, done = text[start:] + more, 0
                continue
            if start == len(text):
                return
            fault_line = line + text.count("\n", start, error.pos)
            raise ValueError(
                f"The record that starts in line {line} is not JSON ({error.msg}: line "
                f"{fault_line}). A log is a JSON list of records, or has a record in each line."
            ) from None
        yield f"line {line}", value
        line += text.count("\n", start, done)


def _record(number: int, line: str, value: Any) -> Record:
    if number > MAX_RECORDS:
        raise ValueError(TOO_LARGE)
    place = f"Record {number}, in {line}," if line else f"Record {number}"
    try:
        return Record(number, place, *_events_and_tools(_parsed(value)))
    except ValueError as error:
        raise ValueError(f"{place} {error}") from None


def _events_and_tools(record: Any) -> tuple[list[Event], list[Item]]:
    if not isinstance(record, dict):
        record = {"messages": record}
    if record.get("previous_response_id"):
        raise ValueError(
            "has a previous_response_id in place of its history. Join the items of such "
            "requests and their responses, in order, into one record."
        )
    messages = _parsed(record.get("messages") or record.get("input"))
    if isinstance(messages, str) and re.match(r"\[\s*{", messages):
        raise ValueError("has its messages as JSON text that is broken, or was cut short.")
    if isinstance(messages, str) and messages == record.get("input"):
        messages = [{"role": "user", "content": messages}]
    if not (messages and isinstance(messages, list | tuple)):
        raise ValueError(f"has no messages. {RECORD_FORM}")
    if isinstance(output := _parsed(record.get("output")) or [], str):
        output = {"role": "assistant", "content": output}
    messages = [*messages, *(output if isinstance(output, list | tuple) else [output])]
    tools = _definitions(_text(record.get("tools") or record.get("functions") or []))

    events = list(_content_events("system", _parsed(record.get("instructions"))))
    for position, message in enumerate(messages, 1):
        try:
            events += _message_events(_parsed(message))
        except ValueError as error:
            raise ValueError(f"cannot be read: its message {position} {error}") from None
    return events, tools


@lru_cache(maxsize=256)  # so that the records of one agent share one copy
def _definitions(text: str) -> list[Item]:
    """Return the functions, flat as in a Responses request."""
    tools = _parsed(text)
    if not (isinstance(tools, list) and all(isinstance(tool, dict) for tool in tools)):
        raise ValueError('has "tools" that are not a list of definitions.')
    entries = [entry for tool in tools for entry in tool.get("tools") or [tool]]  # a namespace's
    functions = [entry.get("function") or entry for entry in entries if isinstance(entry, dict)]
    return [each for each in functions if _has_name(each)]


def _message_events(message: Any) -> Iterator[Event]:
    if not isinstance(message, dict):
        raise ValueError(f"is not an object. {MESSAGE_FORM}")
    role, kind = message.get("role"), message.get("type")
    if role in ("system", "developer", "user", "assistant"):
        speaker = "system" if role == "developer" else role
        content = message.get("parts") or message.get("content") or message.get("refusal")
        yield from _content_events(speaker, content)
        calls = _parsed(message.get("tool_calls") or message.get("function_call") or [])
        yield from map(_call, calls if isinstance(calls, list) else [calls])
    elif role in ("tool", "function") and message.get("parts"):
        yield from _content_events("result", message["parts"])
    elif role in ("tool", "function"):
        yield _result(message.get("content"), message.get("tool_call_id"))
    elif kind in ("function_call", "custom_tool_call"):
        yield _call(message)
    elif kind in ("function_call_output", "custom_tool_call_output"):
        yield _result(message.get("output"), message.get("call_id"))
    elif kind == "program":
        raise ValueError("is a program. Screening needs a log of an agent that calls directly.")
    elif kind in _item_types() and kind != "message":
        yield Event("unpriced", name=str(kind))
    else:
        raise ValueError(f"has the role {role!r:.40} and the type {kind!r:.40}. {MESSAGE_FORM}")


@cache
def _item_types() -> list[str]:
    from openai.types.responses import ResponseOutputItem  # here, since an old SDK lacks it

    items = get_args(get_args(ResponseOutputItem)[0])
    return [get_args(item.model_fields["type"].annotation)[0] for item in items]


def _content_events(speaker: str, content: Any) -> Iterator[Event]:
    for part in content if isinstance(content, list) and content else [content]:
        kind = part.get("type") if isinstance(part, dict) else "text"
        if kind in TEXT_PARTS:
            if isinstance(part, dict):
                part = part.get("text") or part.get("content") or part.get("refusal")
            yield Event(speaker, _text(part or ""))
        elif kind == "tool_call":
            yield _call(part)
        elif kind == "tool_call_response":
            yield _result(part.get("response", part.get("result")), part.get("id"))
        elif kind in ATTACHMENTS or kind in UNPRICED:
            yield Event("unpriced", name=kind)
        else:
            raise ValueError(f"has a part of the type {kind!r:.40}. {MESSAGE_FORM}")


def _call(call: Any) -> Event:
    function = isinstance(call, dict) and (call.get("function") or call.get("custom") or call)
    if not _has_name(function):
        raise ValueError(f"has a call with no name. {MESSAGE_FORM}")
    others = {*call, *function} - {"type", "id", "call_id", "function", "custom", "name"}
    if others and others.isdisjoint({"arguments", "input"}):
        raise ValueError(f'has a call with {others}. A call is {{"id", "name", "arguments"}}.')
    arguments = _text(function.get("arguments") or function.get("input") or {})
    return Event("call", arguments, function["name"], str(call.get("call_id") or call.get("id")))


def _has_name(function: object) -> TypeGuard[Item]:
    return isinstance(function, dict) and isinstance(function.get("name"), str)


def _result(content: Any, call_id: object) -> Event:
    """A result is the tool's own data, unless all of it is text parts and attachments."""
    if isinstance(content, list) and content and all(map(_is_result_part, content)):
        content = "".join(event.text for event in _content_events("result", content))
    return Event("result", _text(content), call_id=str(call_id))


def _is_result_part(part: Any) -> bool:
    kind = isinstance(part, dict) and part.get("type")
    return kind in ATTACHMENTS or (kind in TEXT_PARTS and ("text" in part or "content" in part))


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)


def _parsed(value: Any) -> Any:
    """Exports keep lists and objects as JSON text, and the SDK keeps them as models."""
    if isinstance(value, dict):  # pandas gives NaN for a missing value
        return {k: v for k, v in value.items() if not (isinstance(v, float) and isnan(v))}
    if isinstance(value, str) and value.startswith(("[", "{")):
        with suppress(ValueError):
            return json.loads(value)
    return value.model_dump() if isinstance(value, BaseModel) else value


def _merged(records: Iterable[Record]) -> list[Record]:
    """Leave out each record that is the start of a longer one, wherever in the log that is."""
    starts: set[int] = set()
    whole: dict[int, list[Record]] = {}
    for record in records:
        history = 0  # a hash of the events so far
        for event in _identity(record.events):
            starts.add(history)
            whole.pop(history, None)
            history = hash((history, event))
        if history not in starts:
            whole.setdefault(history, []).append(record)
    return sorted((each for same in whole.values() for each in same), key=lambda r: r.number)


def _overlapping(conversations: list[Record]) -> set[int]:
    """Return the numbers of the records whose last three steps are in the middle of another.

    A step is what an agent leaves alone: words, calls and a result's id, but no added reminder.
    """
    endings, middles = {}, set()
    for record in conversations:
        steps = [0, 0, 0]  # so that a short record matches only the start of another
        for before, event in pairwise(record.events):
            is_added = event.kind == "user" and before.kind in ("user", "result")
            said = event.call_id if event.kind == "result" else event.text.replace(" ", "")
            if said and event.kind != "system" and not is_added:
                steps.append(hash((event.name, said)))
        *earlier, ending = map(hash, zip(steps, steps[1:], steps[2:], strict=False))
        endings[record.number] = ending
        middles.update(set(earlier[1:]) - {ending})
    return {number for number, ending in endings.items() if ending in middles}


def _identity(events: Sequence[Event]) -> Iterator[object]:
    """Yield what every later request of a conversation repeats exactly.

    Instructions may hold the time, and frameworks rewrite a call's id and the spacing of its
    arguments when they send it back.
    """
    for event in events:
        if event.kind == "call":
            yield event.name
        elif event.text and event.kind != "system":
            yield event
