"""A conversation as a transcript, and the turns that it would take in each mode.

A plan's run gives a transcript, and so does a log. Every estimate starts here.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import nan
from typing import Any, NamedTuple

from ..common import Item
from ..estimates import LONG_PROGRAM, SHORT_PROGRAM, Prices, Step, cold_start_cost, usage_of
from ..simulator.tokens import PER_ITEM, PROGRAMS_PREAMBLE, count, prefix_tokens

CONVERSATION_COLUMNS = (
    "conversation",
    "model_turns",
    "tool_calls",
    "cost",
    "cost_parallel",
    "cost_programs_low",
    "cost_programs_high",
    "break_even_tokens",
    "model_turns_parallel",
    "programs",
    "input_tokens",
    "cached_tokens",
    "cache_write_tokens",
    "output_tokens",
    "cold_start_cost",
    "cold_start_cost_programs",
    "reads",
    "writes",
    "grouped_reads",
    "lacked",
    "prices",
    "rates",
)
_WORD = re.compile(r"\w+(?:[-.@]\w+)*")  # an id, a date or an address is one word
_PER_FIELD = 3  # the tokens of a printed value's name and punctuation


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: str
    result: str
    writes: bool = False

    @cached_property
    def tokens(self) -> int:
        return PER_ITEM + count(f"to=functions.{self.name} {self.arguments}")

    @cached_property
    def result_tokens(self) -> int:
        return PER_ITEM + count(self.result)

    @cached_property
    def argument_words(self) -> set[str]:
        return _words(" ".join(_values(_parsed(self.arguments))))

    @cached_property
    def result_words(self) -> set[str]:
        # JSON's escapes would hide a word, or join it to the one before.
        return _words(str(_parsed(self.result)) if "\\" in self.result else self.result)


@dataclass(frozen=True)
class Turn:
    """One turn of the model. `user` is whatever was said to it since the turn before."""

    user: str = ""
    text: str = ""
    calls: Sequence[ToolCall] = ()

    @cached_property
    def step(self) -> Step:
        return Step(
            read=PER_ITEM + count(self.user) if self.user else 0,
            wrote=(PER_ITEM + count(self.text) if self.text else 0) + _written(self.calls),
            returned=_returned(self.calls),
        )

    @property
    def only_reads(self) -> bool:
        return bool(self.calls) and not any(call.writes for call in self.calls)


class Stretch(NamedTuple):
    """Turns of reads that no user message or write interrupts, or any other turn by itself."""

    turns: list[Turn]
    rounds: list[list[ToolCall]]
    """The reads, as few rounds as their arguments allow. Empty for any other turn."""

    @property
    def reads(self) -> list[ToolCall]:
        return [call for calls in self.rounds for call in calls]

    def remade(self, first: Step, *rest: Step) -> list[Step]:
        """Add to the new steps whatever the turns read and wrote apart from their calls."""
        read = sum(turn.step.read for turn in self.turns)
        said = sum(turn.step.wrote for turn in self.turns) - _written(self.reads)
        return [first._replace(read=read, wrote=first.wrote + said), *rest]


@dataclass(frozen=True)
class Transcript:
    instructions: str
    tools: Sequence[Item]
    turns: Sequence[Turn]

    @cached_property
    def prefix(self) -> int:
        """The tokens that every conversation of this agent starts with."""
        tools = [{"type": "function"} | tool for tool in self.tools]
        return prefix_tokens({"instructions": self.instructions, "tools": tools})

    @cached_property
    def stretches(self) -> list[Stretch]:
        groups: list[list[Turn]] = []
        for turn in self.turns:
            if groups and groups[-1][-1].only_reads and turn.only_reads and not turn.user:
                groups[-1].append(turn)
            else:
                groups.append([turn])

        stretches, known = [], set(_instruction_words(self.instructions))
        for turns in groups:
            known |= _words(turns[0].user)
            stretches.append(Stretch(turns, _rounds(turns, known) if turns[0].only_reads else []))
            for turn in turns:
                known |= _words(turn.text)
                for call in turn.calls:
                    known |= call.argument_words | call.result_words
        return stretches

    def rounds(self) -> list[list[list[ToolCall]]]:
        """For each stretch of reads, the calls that could be made together, round by round."""
        return [stretch.rounds for stretch in self.stretches if stretch.rounds]

    def as_logged(self) -> list[Step]:
        return [turn.step for turn in self.turns]

    def in_parallel(self) -> list[Step]:
        """The best case for parallel calls: a branch, an early stop or paging cannot be seen."""
        return [step for stretch in self.stretches for step in _in_rounds(stretch)]

    def with_programs(self) -> list[Step]:
        """Give each stretch of two or more reads to a program, as yet of no length.

        It prints the values that the model went on to use.
        """
        backwards: list[Step] = []
        used_later: set[str] = set()
        for stretch in reversed(self.stretches):
            if len(reads := stretch.reads) > 1:
                printed = [word for call in reads for word in call.result_words & used_later]
                returned = PER_ITEM + count(" ".join(sorted(printed))) + _PER_FIELD * len(printed)
                backwards += stretch.remade(Step(0, 0, returned, program=True))
            else:
                backwards += [turn.step for turn in stretch.turns]
            for turn in stretch.turns:
                used_later |= _words(turn.text)
                used_later.update(*(call.argument_words for call in turn.calls))
        return backwards[::-1]


def _rounds(turns: list[Turn], known: set[str]) -> list[list[ToolCall]]:
    """A call waits for the result in which a word of its arguments first appears."""
    rounds: list[list[ToolCall]] = []
    ready_in: dict[str, int] = {}
    for turn in turns:
        places = [
            max((ready_in.get(word, 0) for word in call.argument_words - known), default=0)
            for call in turn.calls
        ]
        for call, place in zip(turn.calls, places, strict=True):
            if place == len(rounds):
                rounds.append([])
            rounds[place].append(call)
            for word in call.argument_words:  # the model had these, whatever a result repeats
                ready_in.setdefault(word, place)
        for call, place in zip(turn.calls, places, strict=True):
            for word in call.result_words:
                ready_in.setdefault(word, place + 1)
    return rounds


def _in_rounds(stretch: Stretch) -> list[Step]:
    if len(stretch.rounds) in (0, len(stretch.turns)):  # no turn is saved
        return [turn.step for turn in stretch.turns]
    return stretch.remade(*(Step(0, _written(each), _returned(each)) for each in stretch.rounds))


def _written(calls: Iterable[ToolCall]) -> int:
    return sum(call.tokens for call in calls)


def _returned(calls: Iterable[ToolCall]) -> int:
    return sum(call.result_tokens for call in calls)


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.replace("\\n", " ").casefold()))


_instruction_words = lru_cache(maxsize=16)(_words)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _values(data: Any) -> Iterator[str]:
    pending = [data]
    while pending:
        match value := pending.pop():
            case dict():
                pending += value.values()
            case list():
                pending += value
            case bool() | None:
                pass
            case _:
                yield str(value)


def conversation_figures(transcript: Transcript, prices: Prices) -> dict[str, Any]:
    """Return the estimates for one row of `screen`'s frame, with the prefix in the cache."""
    prefix, prefix_with_programs = transcript.prefix, transcript.prefix + PROGRAMS_PREAMBLE
    parallel, programs = transcript.in_parallel(), transcript.with_programs()
    logged = usage_of(transcript.as_logged(), cached_prefix=prefix, prefix=prefix)
    cost_parallel = prices.cost(usage_of(parallel, cached_prefix=prefix, prefix=prefix))
    low, high = (
        prices.cost(
            usage_of(
                [step.longer_by(length) if step.program else step for step in programs],
                cached_prefix=prefix_with_programs,
                prefix=prefix_with_programs,
            )
        )
        for length in (SHORT_PROGRAM, LONG_PROGRAM)
    )
    calls = [call for turn in transcript.turns for call in turn.calls]
    grouped = [call for each in transcript.stretches if len(each.reads) > 1 for call in each.reads]
    return vars(logged) | {
        "model_turns": len(transcript.turns),
        "tool_calls": len(calls),
        "cost": prices.cost(logged),
        "cost_parallel": cost_parallel,
        "cost_programs_low": low,
        "cost_programs_high": high,
        "break_even_tokens": break_even_tokens(cost_parallel, low, high),
        "model_turns_parallel": len(parallel),
        "programs": sum(step.program for step in programs),
        "cold_start_cost": cold_start_cost(prefix, prices),
        "cold_start_cost_programs": cold_start_cost(prefix_with_programs, prices),
        "reads": _tally(call for call in calls if not call.writes),
        "writes": _tally(call for call in calls if call.writes),
        "grouped_reads": _tally(grouped),
        "prices": prices.label,
        "rates": str(prices),
    }


def break_even_tokens(direct: float, with_short: float, with_long: float) -> float:
    """Return the length at which programs cost what direct calls do. It is NaN with no program."""
    if with_long == with_short:
        return nan
    per_token = (with_long - with_short) / (LONG_PROGRAM - SHORT_PROGRAM)
    return max(round(SHORT_PROGRAM + (direct - with_short) / per_token), 0)


def _tally(calls: Iterable[ToolCall]) -> str:
    return json.dumps(Counter(call.name for call in calls), ensure_ascii=False)
