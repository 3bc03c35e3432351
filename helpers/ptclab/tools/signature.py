"""What a tool takes and gives, and the function that lies under its decorators."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, NoReturn, Protocol, TypeVar, get_args

Origin = Literal["programmatic", "direct"]
"""Who made a call: a program, or the model itself."""


class _Parse(Protocol):
    def __call__(self, text: str, origin: Origin = "programmatic") -> dict[str, Any]:
        """Turn a call's JSON into keyword arguments."""


class _Serialise(Protocol):
    def __call__(self, result: object, origin: Origin = "programmatic") -> str:
        """Turn a result into JSON that its caller reads without loss."""


@dataclass(frozen=True)
class Signature:
    """The checks on each side of a call. Both raise ValueError, saying what is wrong."""

    parse: _Parse
    serialise: _Serialise
    user_parameters: Sequence[str] = ()


class _FromTheApplication:
    def __get_pydantic_json_schema__(self, *_: object) -> NoReturn:
        # Reached only where the mark is nested, which would hand the user to the model.
        raise TypeError("AppUser[...] must be the whole annotation of a parameter")


_T = TypeVar("_T")
_FROM_THE_APPLICATION = _FromTheApplication()
AppUser = Annotated[_T, _FROM_THE_APPLICATION]
"""`user: AppUser[str]` is filled from `run(user=...)`. The model neither sees nor sets it."""


def is_app_user(annotation: Any) -> bool:
    return any(part is _FROM_THE_APPLICATION for part in get_args(annotation))


def layers(function: Any) -> Iterator[Any]:
    """Yield a callable, then whatever it wraps as a decorator or a partial, and so on inwards."""
    yield function
    if isinstance(function, partial):
        yield from layers(function.func)
    elif hasattr(function, "__wrapped__"):
        yield from layers(function.__wrapped__)


def innermost(function: Any) -> Any:
    """Return the plain function under any decorators and partials."""
    return list(layers(function))[-1]
