"""Turn a run into money and, where it was scripted, into a range of money and seconds."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from math import ceil, inf
from numbers import Real
from typing import NamedTuple, Self

from .loop.trace import Run, Usage
from .simulator.tokens import SMALLEST_CACHED_PROMPT

CACHE_WRITE_MARKUP = 1.25
CONTEXT_WINDOW = 272_000
"""Input tokens. Past this size a model either refuses a request or bills it at higher prices."""

# How much more than a plan real models wrote in public live runs. docs/comparing.md has the method.
PROGRAM_GROWTH = 2.5
REASONING_FOR_A_PROGRAM = 250
REASONING_PER_TOKEN_READ = 0.6
MOST_REASONING_ON_RESULTS = 800
SHORT_PROGRAM, LONG_PROGRAM = 135, 1_500
"""The tokens that real models spent on a program in those runs, with its reasoning."""


def _require_amount(name: str, value: object) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) < inf):
        raise ValueError(f"{name} must be a finite number, zero or more, not {value!r}.")


@dataclass(frozen=True)
class Prices:
    """Dollars per million tokens. Unless it is given, `cache_write` is 1.25 times `input`."""

    input: float
    cached: float
    output: float
    _: KW_ONLY
    cache_write: float | None = None
    label: str = "yours"

    def __post_init__(self) -> None:
        for name in ("input", "cached", "output"):
            _require_amount(f"The {name} price", getattr(self, name))
        _require_amount("The cache_write price", self._cache_write)

    @property
    def _cache_write(self) -> float:
        return CACHE_WRITE_MARKUP * self.input if self.cache_write is None else self.cache_write

    def cost(self, usage: Usage) -> float:
        fresh = usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens
        return (
            fresh * self.input
            + usage.cached_tokens * self.cached
            + usage.cache_write_tokens * self._cache_write
            + usage.output_tokens * self.output
        ) / 1_000_000

    def __str__(self) -> str:
        return (
            f"dollars per million tokens: {self.input:g} input, {self.cached:g} cached, "
            f"{self._cache_write:g} cache write, {self.output:g} output"
        )


EXAMPLE_PRICES = Prices(input=2.50, cached=0.25, output=15.00, label="example")


class Step(NamedTuple):
    """One model turn, in tokens."""

    read: int
    """What was new in its prompt, apart from the results of the turn before."""
    wrote: int
    returned: int
    """What its calls or its program gave back."""
    program: bool = False

    def longer_by(self, tokens: int) -> Self:
        return self._replace(wrote=self.wrote + tokens)


def usage_of(steps: Iterable[Step], prefix: int, cached_prefix: int = 0) -> Usage:
    """Add up a conversation. Each turn finds the prompt of the turn before it in the cache."""
    usage, prompt, in_cache = Usage(), prefix, cached_prefix
    for step in steps:
        prompt += step.read
        cached = in_cache if in_cache >= SMALLEST_CACHED_PROMPT else 0
        usage.input_tokens += prompt
        usage.cached_tokens += cached
        usage.cache_write_tokens += prompt - cached if prompt >= SMALLEST_CACHED_PROMPT else 0
        usage.output_tokens += step.wrote
        in_cache = prompt
        prompt += step.wrote + step.returned
    return usage


def cold_start_cost(prefix: int, prices: Prices) -> float:
    """Return what a conversation pays extra when its prefix is not yet in the cache."""
    if prefix < SMALLEST_CACHED_PROMPT:
        return 0.0
    written, found = Usage(prefix, cache_write_tokens=prefix), Usage(prefix, cached_tokens=prefix)
    return prices.cost(written) - prices.cost(found)


@dataclass(frozen=True)
class Footprint:
    """The counts that cost and time follow from."""

    usage: Usage
    model_turns: int
    resumes: int
    rounds_of_calls: int
    program_calls: int
    program_tokens: int
    result_tokens: int
    """What the model read of its tools' and programs' output."""
    longest_prompt: int

    @classmethod
    def of(cls, run: Run) -> Self:
        rounds = program_calls = program_tokens = 0
        for exchange in run.exchanges:
            ran = [call for call in exchange.calls if call.status != "not run"]
            waves = Counter(call.wave for call in ran)
            rounds += sum(ceil(size / max(run.policy.threads, 1)) for size in waves.values())
            program_calls += sum(call.origin == "programmatic" for call in ran)
            if any(item["type"] == "program" for item in exchange.output):
                program_tokens += exchange.usage.output_tokens

        # A prompt grows by what the model wrote earlier, and by the results that came back.
        turns = [exchange.usage for exchange in run.exchanges if exchange.model_turn] or [Usage()]
        growth = turns[-1].input_tokens - turns[0].input_tokens
        result_tokens = growth - sum(turn.output_tokens for turn in turns[:-1])
        return cls(
            usage=run.usage,
            model_turns=run.model_turns,
            resumes=sum(exchange.resumes_program for exchange in run.exchanges),
            rounds_of_calls=rounds,
            program_calls=program_calls,
            program_tokens=program_tokens,
            result_tokens=max(result_tokens, 0),
            longest_prompt=max(turn.input_tokens for turn in turns),
        )

    def with_real_habits(self) -> Self:
        """The same work with longer programs, reasoning, and one `await` at a time."""
        for_programs = 0
        if self.program_tokens:
            longer_by = round((PROGRAM_GROWTH - 1) * self.program_tokens)
            for_programs = longer_by + REASONING_FOR_A_PROGRAM
        on_results = min(REASONING_PER_TOKEN_READ * self.result_tokens, MOST_REASONING_ON_RESULTS)
        usage = replace(
            self.usage,
            input_tokens=self.usage.input_tokens + for_programs,  # the next turn reads it back
            output_tokens=self.usage.output_tokens + for_programs + round(on_results),
        )
        more_pauses = max(self.program_calls - self.resumes, 0)
        return replace(
            self,
            usage=usage,
            resumes=self.resumes + more_pauses,
            rounds_of_calls=self.rounds_of_calls + more_pauses,
        )


@dataclass(frozen=True)
class Timing:
    """A small model of time, in seconds. Calls that run together cost one `per_tool_call`."""

    per_model_turn: float = 2.05
    per_output_token: float = 0.0135
    per_resume: float = 1.0
    per_tool_call: float = 0.1

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            _require_amount(name, value)

    def seconds(self, footprint: Footprint) -> float:
        return (
            footprint.model_turns * self.per_model_turn
            + footprint.usage.output_tokens * self.per_output_token
            + footprint.resumes * self.per_resume
            + footprint.rounds_of_calls * self.per_tool_call
        )


DEFAULT_TIMING = Timing()


def estimate(as_planned: Footprint, prices: Prices, timing: Timing) -> dict[str, float]:
    """Return a frame's columns of cost and seconds, from the plan as written to real habits."""
    real = as_planned.with_real_habits()
    cost, seconds = prices.cost(as_planned.usage), timing.seconds(as_planned)
    return {
        "cost": cost,
        "cost_low": cost,
        "cost_high": prices.cost(real.usage),
        "seconds": seconds,
        "seconds_low": seconds,
        "seconds_high": timing.seconds(real),
    }
