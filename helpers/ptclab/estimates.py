"""Turn a conversation's turns into tokens, dollars and seconds."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import pairwise
from math import ceil, inf, nan, sqrt
from numbers import Real
from typing import NamedTuple, Self

from .loop.trace import Usage

CACHE_WRITE_MARKUP = 1.25
SMALLEST_CACHED_PROMPT = 1024
CONTEXT_WINDOW = 272_000
"""Input tokens. Past this size a model either refuses a request or bills it at higher prices."""

# How much more than a plan real models wrote in public live runs. docs/comparing.md has the method.
PROGRAM_GROWTH = 2.5
REASONING_FOR_A_PROGRAM = 250
REASONING_PER_TOKEN_READ = 0.6
MOST_REASONING_ON_RESULTS = 800
SHORT_PROGRAM, LONG_PROGRAM = 135, 1_500
"""The tokens that real models spent on a program in those runs, with its reasoning."""


def require_amount(name: str, value: object) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) < inf):
        raise ValueError(f"{name} must be a finite number, zero or more, not {value!r}.")
    return float(value)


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
            require_amount(f"The {name} price", getattr(self, name))
        require_amount("The cache_write price", self._cache_write)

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
    returned: int = 0
    """What its calls or its program gave back."""
    calls: int = 0
    """How many direct calls it made."""
    program: bool = False

    def longer_by(self, tokens: float) -> Self:
        return self._replace(wrote=self.wrote + round(tokens))


@dataclass(frozen=True)
class Footprint:
    """A conversation in one mode, as the counts that its cost and time follow from."""

    prefix: int
    """The tokens of instructions and tool definitions, with which every prompt starts."""
    steps: Sequence[Step]
    pauses: Sequence[int] = ()
    """How many calls its programs made at each pause."""

    def prompts(self) -> list[int]:
        prompts, history = [], self.prefix
        for step in self.steps:
            prompts.append(history + step.read)
            history += step.read + step.wrote + step.returned
        return prompts

    def usage(self, warm: bool = False) -> Usage:
        """Each turn finds the prompt before it in the cache. If `warm`, the prefix is there too."""
        usage = Usage(output_tokens=sum(step.wrote for step in self.steps))
        before = self.prefix if warm else 0
        for prompt in self.prompts():
            cached = before if before >= SMALLEST_CACHED_PROMPT else 0
            usage.input_tokens += prompt
            usage.cached_tokens += cached
            usage.cache_write_tokens += prompt - cached if prompt >= SMALLEST_CACHED_PROMPT else 0
            before = prompt
        return usage

    @property
    def programs(self) -> list[Step]:
        return [step for step in self.steps if step.program]

    def with_longer_programs(self, tokens: float) -> Self:
        steps = [step.longer_by(tokens) if step.program else step for step in self.steps]
        return replace(self, steps=steps)

    def with_real_habits(self) -> Self:
        """The same work with longer programs, reasoning, and one `await` at a time."""
        if not self.steps:
            return self
        longer = self
        if programs := self.programs:
            growth = (PROGRAM_GROWTH - 1) * sum(step.wrote for step in programs)
            longer = self.with_longer_programs((growth + REASONING_FOR_A_PROGRAM) / len(programs))
        *earlier, last = longer.steps
        results = sum(step.returned + after.read for step, after in pairwise(self.steps))
        reasoning = min(REASONING_PER_TOKEN_READ * max(results, 0), MOST_REASONING_ON_RESULTS)
        steps = [*earlier, last.longer_by(reasoning)]
        return replace(self, steps=steps, pauses=[1] * sum(self.pauses))


def cold_start_cost(prefix: int, prices: Prices, bills_writes: bool = True) -> float:
    """Return what a conversation pays extra when its prefix is not yet in the cache."""
    if prefix < SMALLEST_CACHED_PROMPT:
        return 0.0
    cold = Usage(prefix, cache_write_tokens=prefix if bills_writes else 0)
    return prices.cost(cold) - prices.cost(Usage(prefix, cached_tokens=prefix))


def cost_per_program_token(footprint: Footprint, prices: Prices) -> float:
    """Return what it costs to make each program a token longer. Later turns read it again."""
    longer = footprint.with_longer_programs(LONG_PROGRAM)
    return (prices.cost(longer.usage()) - prices.cost(footprint.usage())) / LONG_PROGRAM


def break_even_tokens(length: float, saving: float, cost_per_token: float) -> float:
    """Programs of `length` tokens save `saving`. Return the length at which they save nothing."""
    return max(round(length + saving / cost_per_token), 0) if cost_per_token > 0 else nan


def best_estimate(low: float, high: float) -> float:
    """Real models stray from a plan by factors, so the middle of a range is the geometric one."""
    return sqrt(low * high)


@dataclass(frozen=True)
class Timing:
    """A small model of time, in seconds. Calls that overlap share one `per_tool_call`."""

    per_model_turn: float = 2.05
    per_output_token: float = 0.0135
    per_resume: float = 1.0
    per_tool_call: float = 0.1

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            require_amount(name, value)

    def seconds(self, footprint: Footprint, threads: int = 1) -> float:
        batches = [*(step.calls for step in footprint.steps), *footprint.pauses]
        return (
            len(footprint.steps) * self.per_model_turn
            + sum(step.wrote for step in footprint.steps) * self.per_output_token
            + len(footprint.pauses) * self.per_resume
            + sum(ceil(calls / max(threads, 1)) for calls in batches) * self.per_tool_call
        )


DEFAULT_TIMING = Timing()


def estimate(
    as_planned: Footprint, prices: Prices, timing: Timing, threads: int = 1
) -> dict[str, float]:
    """Return a frame's columns of cost and seconds, from the plan as written to real habits."""
    real = as_planned.with_real_habits()
    cost, seconds = prices.cost(as_planned.usage()), timing.seconds(as_planned, threads)
    return {
        "cost": cost,
        "cost_low": cost,
        "cost_high": prices.cost(real.usage()),
        "seconds": seconds,
        "seconds_low": seconds,
        "seconds_high": timing.seconds(real, threads),
    }
