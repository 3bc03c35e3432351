"""`Tool`: what the model is told of a function, the checks on its calls, and its flags."""

import copy
import functools
import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Literal, NamedTuple, ParamSpec, Self, TypeVar

from .event_loop import wait_for
from .results import Results
from .schema import Schema
from .signature import Signature

Mode = Literal["plain", "parallel", "programmatic"]
MODES: tuple[Mode, ...] = ("plain", "parallel", "programmatic")

P = ParamSpec("P")
R = TypeVar("R")


class Namespace(NamedTuple):
    name: str
    description: str


@dataclass(kw_only=True, eq=False, repr=False)
class Tool(Generic[P, R]):
    """A function that a model may call. Called from Python, it is still just the function."""

    name: str
    description: str
    parameters: Schema
    strict: bool
    output_schema: Schema
    function: Callable[P, R]
    signature: Signature
    writes: bool = False
    idempotent: bool = False
    chosen_callers: Sequence[str] | None = None
    defer_loading: bool = False
    namespace: Namespace | None = None
    safe_to_log: Sequence[str] = ()
    example: object = None

    def __post_init__(self) -> None:
        functools.update_wrapper(self, self.function, updated=())
        require_valid_name(self.name, "a tool")
        if not self.allowed_callers or not set(self.allowed_callers) <= {"direct", "programmatic"}:
            raise TypeError(f"{self.name}: allowed_callers lists 'direct', 'programmatic' or both")

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<tool {self.name}>"

    @property
    def allowed_callers(self) -> list[str]:
        if self.chosen_callers is not None:
            return list(self.chosen_callers)
        return ["direct"] if self.writes else ["programmatic"]

    def callers(self, mode: Mode) -> list[str]:
        return self.allowed_callers if mode == "programmatic" else ["direct"]

    def definition(self, mode: Mode = "programmatic") -> dict[str, Any]:
        """Return this tool's entry for a request's `tools`."""
        definition: dict[str, Any] = {
            "type": "function",
            "name": self.name,
            "description": self.description,
            "parameters": self.parameters,
            "strict": self.strict,
        }
        if mode == "programmatic":
            definition["output_schema"] = self.output_schema
            definition["allowed_callers"] = self.allowed_callers
        if self.defer_loading:
            definition["defer_loading"] = True
        return copy.deepcopy(definition)

    def deferred(self) -> Self:
        """Return a copy that the model must load by tool search before it can use it."""
        return replace(self, defer_loading=True)

    def returning(self, results: Results) -> Self:
        """Return a copy whose results are described and checked in another way."""
        signature = replace(self.signature, serialise=results.serialise)
        return replace(self, output_schema=results.output_schema, signature=signature)

    def invoke(self, arguments: dict[str, Any], user: object = None) -> object:
        """Run the function to its end on parsed arguments, awaiting it if it is `async`."""
        function: Callable[..., object] = self.function
        result = function(**arguments, **dict.fromkeys(self.signature.user_parameters, user))
        if inspect.iscoroutine(result):
            result = wait_for(result)
        return list(result) if isinstance(result, Iterator) else result  # such as a cursor


AnyTool = Tool[..., Any]


def require_valid_name(name: str, of: str) -> None:
    if not re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", name):
        raise TypeError(f"{name!r} cannot name {of}: pass name= with up to 128 of a-z A-Z 0-9 _ -")
