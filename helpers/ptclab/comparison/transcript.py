"""A conversation as a transcript, and the turns that it would take in each mode.

A plan's run gives a transcript, and so does a log. Every estimate starts here.
"""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import Any, NamedTuple, Self

from ..common import PROGRAMS, Item
from ..estimates import (
    LONG_PROGRAM,
    SHORT_PROGRAM,
    Footprint,
    Prices,
    Step,
    break_even_tokens,
    cold_start_cost,
)
from ..loop.trace import Run, message_text

CONVERSATION_COLUMNS = (
    *("conversation", "model_turns", "tool_calls"),
    *("cost", "cost_parallel", "cost_programs_low", "cost_programs_high", "break_even_tokens"),
    *("model_turns_parallel", "programs"),
    *("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens"),
    *("cold_start_cost", "cold_start_cost_programs"),
    *("reads", "writes", "grouped_reads", "lacked", "prices", "rates"),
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
        return _item_tokens(f"to=functions.{self.name} {self.arguments}")

    @cached_property
    def result_tokens(self) -> int:
        return _item_tokens(self.result)

    @cached_property
    def argument_words(self) -> set[str]:
        values = _decoded(self.arguments, object_hook=lambda fields: list(fields.values()))
        return _words(values) - {"true", "false", "none"}

    @cached_property
    def result_words(self) -> set[str]:
        # JSON's escapes would hide a word, or join it to the one before.
        return _words(_decoded(self.result) if "\\" in self.result else self.result)


@dataclass(frozen=True)
class Turn:
    """One turn of the model. `user` is whatever was said to it since the turn before."""

    user: str = ""
    text: str = ""
    calls: Sequence[ToolCall] = ()
    reported: Step | None = None
    """Its tokens, where a response gave them. They include what no text shows, like reasoning."""

    @cached_property
    def step(self) -> Step:
        if self.reported:
            return self.reported
        said = _step_of(self.calls).longer_by(_item_tokens(self.text) if self.text else 0)
        return said._replace(read=_item_tokens(self.user) if self.user else 0)

    @property
    def only_reads(self) -> bool:
        return bool(self.calls) and not any(call.writes for call in self.calls)


class Stretch(NamedTuple):
    """Turns of reads that no user message or write interrupts, or any other turn by itself."""

    turns: list[Turn]
    reads: list[ToolCall]

    @property
    def steps(self) -> list[Step]:
        return [turn.step for turn in self.turns]

    @property
    def suits_a_program(self) -> bool:
        """It has several reads, or one whose result is longer than any program."""
        return len(self.reads) > 1 or any(call.result_tokens > LONG_PROGRAM for call in self.reads)

    def remade_as(self, first: Step, *rest: Step) -> list[Step]:
        """Add to the new steps whatever the turns read and wrote apart from their calls."""
        read = sum(step.read for step in self.steps)
        said = sum(step.wrote for step in self.steps) - _step_of(self.reads).wrote
        return [first._replace(read=read).longer_by(said), *rest]


@dataclass(frozen=True)
class Transcript:
    instructions: str
    tools: Sequence[Item]
    turns: Sequence[Turn]
    pauses: Sequence[int] = ()
    """How many calls its programs made at each pause."""

    @classmethod
    def of(cls, run: Run, writes: Collection[str] = ()) -> Self:
        """Return a run's transcript. `writes` names the tools that change something."""
        shared = list(takewhile(lambda i: i.get("role") in ("system", "developer"), run.opening))
        instructions = "\n".join([run.options.get("instructions") or "", *map(_text, shared)])
        user = "\n".join(map(_text, run.opening[len(shared) :]))
        turns: list[Turn] = []
        pauses, history = [], _prefix(instructions, run.tools)
        for exchange in run.exchanges:
            ran = [call for call in exchange.calls if call.status != "not run"]
            if in_programs := sum(call.in_program for call in ran):
                pauses.append(in_programs)
            if not (usage := exchange.usage).input_tokens:
                continue
            calls = [
                ToolCall(call.name, call.arguments, call.output or "", call.name in writes)
                for call in ran
                if not call.in_program
            ]
            step = _step_of(calls)._replace(
                read=usage.input_tokens - history,
                wrote=usage.output_tokens,
                program=any(item["type"] == "program" for item in exchange.output),
            )
            turns.append(Turn("" if turns else user, calls=calls, reported=step))
            history += step.read + step.wrote + step.returned
        return cls(instructions, run.tools, turns, pauses)

    @cached_property
    def prefix(self) -> int:
        """The tokens that every conversation of this agent starts with."""
        return _prefix(self.instructions, self.tools)

    @cached_property
    def stretches(self) -> list[Stretch]:
        stretches: list[Stretch] = []
        for turn in self.turns:
            if not (turn.only_reads and not turn.user and stretches and stretches[-1].reads):
                stretches.append(Stretch([], []))
            stretches[-1].turns.append(turn)
            stretches[-1].reads.extend(turn.calls if turn.only_reads else ())
        return stretches

    def as_logged(self) -> Footprint:
        return Footprint(self.prefix, [turn.step for turn in self.turns], self.pauses)

    def in_parallel(self) -> Footprint:
        """The best case for parallel calls: a branch, an early stop or paging cannot be seen."""
        steps: list[Step] = []
        held = set(_instruction_words(self.instructions))
        unread: list[Turn] = []  # splitting text into words is slow, so it waits until needed
        for stretch in self.stretches:
            if len(stretch.turns) > 1:
                for turn in unread:
                    held |= _words(turn.user) | _words_written(turn)
                    held.update(*(call.result_words for call in turn.calls))
                held |= _words(stretch.turns[0].user)
                unread = []
                steps += stretch.remade_as(*map(_step_of, _rounds(stretch.turns, held)))
            else:
                steps += stretch.steps
            unread += stretch.turns
        return Footprint(self.prefix, steps, self.pauses)

    def with_programs(self) -> Footprint:
        """Give each stretch that suits one to a program, as yet of no length.

        The program prints the values that the model went on to use.
        """
        backwards: list[Step] = []
        used_later: set[str] = set()
        unread: list[Turn] = []
        for stretch in reversed(self.stretches):
            if stretch.suits_a_program:
                used_later.update(*map(_words_written, unread))
                unread = []
                values = [word for call in stretch.reads for word in call.result_words & used_later]
                printed = _item_tokens(" ".join(sorted(values))) + _PER_FIELD * len(values)
                backwards += stretch.remade_as(Step(0, 0, printed, program=True))
            else:
                backwards += stretch.steps
            unread += stretch.turns
        preamble = _prefix("", [PROGRAMS]) - _prefix("", [])
        return Footprint(self.prefix + preamble, backwards[::-1])


def _item_tokens(text: str) -> int:
    from ..simulator.tokens import PER_ITEM, count  # here, so that `import ptclab` stays quick

    return PER_ITEM + count(text)


def _prefix(instructions: str, tools: Sequence[Item]) -> int:
    from ..simulator.tokens import prefix_tokens

    entries = [{"type": "function"} | tool for tool in tools]
    return prefix_tokens({"instructions": instructions, "tools": entries})


def _text(item: Item) -> str:
    return message_text(item) if "role" in item else json.dumps(item, ensure_ascii=False)


def _rounds(turns: list[Turn], held: set[str]) -> list[list[ToolCall]]:
    """A call waits for the result in which a word of its arguments first appears.

    `held` has the words that the conversation held before these turns.
    """
    rounds: list[list[ToolCall]] = []
    ready_in: dict[str, int] = {}
    for turn in turns:
        places = [
            max((ready_in.get(word, 0) for word in call.argument_words - held), default=0)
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


def _step_of(calls: Sequence[ToolCall]) -> Step:
    wrote = sum(call.tokens for call in calls)
    return Step(0, wrote, sum(call.result_tokens for call in calls), len(calls))


def _words_written(turn: Turn) -> set[str]:
    return _words(turn.text).union(*(call.argument_words for call in turn.calls))


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.replace("\\n", " ").casefold()))


_instruction_words = lru_cache(maxsize=16)(_words)


def _decoded(text: str, **options: Any) -> str:
    try:
        return str(json.loads(text, **options))
    except (ValueError, RecursionError):
        return text


def conversation_figures(transcript: Transcript, prices: Prices) -> dict[str, Any]:
    """Return the estimates for one row of `screen`'s frame, with the prefix in the cache."""
    logged, parallel = transcript.as_logged(), transcript.in_parallel()
    programs = transcript.with_programs()
    short, long = map(programs.with_longer_programs, (SHORT_PROGRAM, LONG_PROGRAM))
    cost, cost_parallel, low, high = (
        prices.cost(footprint.usage(warm=True)) for footprint in (logged, parallel, short, long)
    )
    calls = [call for turn in transcript.turns for call in turn.calls]
    grouped = [call for each in transcript.stretches if each.suits_a_program for call in each.reads]
    return vars(logged.usage(warm=True)) | {
        "model_turns": len(logged.steps),
        "tool_calls": len(calls),
        "cost": cost,
        "cost_parallel": cost_parallel,
        "cost_programs_low": low,
        "cost_programs_high": high,
        "break_even_tokens": break_even_between(cost_parallel, low, high),
        "model_turns_parallel": len(parallel.steps),
        "programs": len(programs.programs),
        "cold_start_cost": cold_start_cost(logged.prefix, prices),
        "cold_start_cost_programs": cold_start_cost(programs.prefix, prices),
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
