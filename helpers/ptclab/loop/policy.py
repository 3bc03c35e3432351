"""What a run may do: its budgets, and who may allow a call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from inspect import Parameter, iscoroutinefunction, signature
from typing import Any, TypeVar


@dataclass(frozen=True)
class ProposedCall:
    """What `authorize` and `approve` judge: the very arguments that the function would get."""

    call_id: str
    name: str
    arguments: dict[str, Any]
    origin: str


Authorize = Callable[[Any, ProposedCall], bool]
Approve = Callable[[ProposedCall], bool | None]
StopIf = Callable[[Any], str | None]
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Policy:
    """The settings that `run` and `resume` take by keyword. `run` says what each one means."""

    max_turns: int = 20
    max_calls: int = 500
    stop_if: StopIf | None = None
    threads: int = 1
    tool_timeout: float | None = None
    retry_budget: float = 120.0
    on_wait: Callable[[str], object] = print
    show_errors: bool = False
    user: Any = field(default=None, repr=False)
    authorize: Authorize | None = None
    approve: Approve | None = None
    timeout: float | None = None
    extra_headers: Mapping[str, str] | None = field(default=None, repr=False)
    extra_query: Mapping[str, str] | None = field(default=None, repr=False)

    @property
    def uses_threads(self) -> bool:
        """False where calls run one at a time, in the thread that called `run`."""
        return self.threads > 1 or (self.threads > 0 and self.tool_timeout is not None)

    @property
    def secrets(self) -> list[str]:
        """Values that must not appear in an error's text."""
        return [*(self.extra_headers or {}).values(), *(self.extra_query or {}).values()]

    def __post_init__(self) -> None:
        for name in ("max_turns", "max_calls", "threads", "tool_timeout", "retry_budget"):
            value = getattr(self, name)
            left_out = value is None and name == "tool_timeout"
            if not left_out and not (isinstance(value, int | float) and value >= 0):
                raise ValueError(f"{name} must be a number, zero or more, not {value!r}.")
        if not isinstance(self.show_errors, bool):
            raise TypeError(f"show_errors must be True or False, not {self.show_errors!r}.")
        for name in ("on_wait", "stop_if", "authorize", "approve"):
            value = getattr(self, name)
            left_out = value is None and name != "on_wait"
            if not left_out and (not callable(value) or iscoroutinefunction(value)):
                raise TypeError(f"{name} must be an ordinary function, not {value!r}.")


POLICY_KEYWORDS = [field.name for field in fields(Policy)]


def policy_settings(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if name in POLICY_KEYWORDS}


def lists_policy_keywords(*, with_defaults: bool = True) -> Callable[[Function], Function]:
    """Show `Policy`'s fields in Shift+Tab and `help`, for a function that takes them in `**`."""

    def decorate(function: Function) -> Function:
        own = signature(function)
        *named, the_rest = own.parameters.values()
        added = [
            Parameter(
                each.name, Parameter.KEYWORD_ONLY, default=each.default if with_defaults else ...
            )
            for each in fields(Policy)
            if each.name not in own.parameters
        ]
        vars(function)["__signature__"] = own.replace(parameters=[*named, *added, the_rest])
        return function

    return decorate
