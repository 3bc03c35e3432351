"""`tool`: choose the constructor for what it is given, and apply the options."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ParamSpec, TypedDict, TypeVar, Unpack, overload

from .from_agents import from_agents, is_agents_tool
from .from_definition import from_definition
from .from_function import from_function, results_of
from .record import AnyTool, Tool
from .signature import layers

P = ParamSpec("P")
R = TypeVar("R")


class _Options(TypedDict, total=False):
    name: str | None
    writes: bool
    idempotent: bool
    allowed_callers: Sequence[str] | None
    defer_loading: bool
    safe_to_log: Sequence[str]
    example: object
    definition: Mapping[str, Any] | None


@overload
def tool(function: Callable[P, R], /, **options: Unpack[_Options]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[_Options]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
@overload
def tool(function: Any, /, **options: Unpack[_Options]) -> Any: ...  # an Agents SDK tool
def tool(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    writes: bool = False,
    idempotent: bool = False,
    allowed_callers: Sequence[str] | None = None,
    defer_loading: bool = False,
    safe_to_log: Sequence[str] = (),
    example: object = None,
    definition: Mapping[str, Any] | None = None,
) -> Any:
    """Make a tool of a function, a bound method or an Agents SDK `@function_tool`.

    Use it as `@tool`, as `@tool(writes=True)` or as `tool(function)`.

    Args:
        name: What the model calls it, if not the function's name.
        writes: It changes something, so each call needs approval and runs alone.
        idempotent: `resume` may repeat this write after a failure.
        allowed_callers: "direct", "programmatic" or both. By default programs call a tool,
            unless it writes.
        defer_loading: The model must load it by tool search.
        safe_to_log: The arguments and result fields that the audit log may show.
        example: A sample result, from which the output schema is derived.
        definition: Its JSON definition, in Chat Completions or Responses form.
    """

    def decorate(source: Any) -> AnyTool:
        nonlocal example
        if isinstance(example, Iterator):  # it can be read only once
            example = list(example)
        made = _constructed(source, name, example, definition)
        for inner in layers(source):
            if isinstance(inner, Tool) and inner.writes and not writes:
                raise TypeError(
                    f"{made.name} wraps {inner.name}, which writes: pass writes=True again"
                )
        return replace(
            made,
            writes=writes or made.writes,
            idempotent=idempotent,
            chosen_callers=made.chosen_callers if allowed_callers is None else allowed_callers,
            defer_loading=defer_loading or made.defer_loading,
            safe_to_log=[safe_to_log] if isinstance(safe_to_log, str) else list(safe_to_log),
            example=made.example if example is None else example,
        )

    return decorate if function is None else decorate(function)


def _constructed(
    source: Any, name: str | None, example: object, definition: Mapping[str, Any] | None
) -> AnyTool:
    if is_agents_tool(source):
        if definition is not None:
            raise TypeError(f"{source.name} has a definition of its own: leave out definition=.")
        return from_agents(source, name, example)
    _require_a_function(source)
    if definition is not None:
        return from_definition(source, definition, name, example)
    if isinstance(source, Tool):
        return _from_tool(source, name, example)
    return from_function(source, name, example)


def _from_tool(source: AnyTool, name: str | None, example: object) -> AnyTool:
    """Keep a tool's schemas, which its function alone may not give, and none of its options."""
    made = replace(
        source, name=name or source.name, chosen_callers=None, defer_loading=False, namespace=None
    )
    return made if example is None else made.returning(results_of(source, made.name, example))


def _require_a_function(source: object) -> None:
    if isinstance(source, Mapping):
        kind, advice = "a dict", "For a JSON definition, write tool(function, definition=...)."
    elif isinstance(source, list | tuple):
        kind, advice = f"a {type(source).__name__}", "Make a tool of each of its functions."
    elif inspect.isclass(source):
        kind, advice = f"the class {source.__name__}", "Pass a method of one of its objects."
    elif inspect.isasyncgenfunction(source):
        kind, advice = "an async generator", "A tool returns its whole result at once."
    elif inspect.isbuiltin(source):
        kind, advice = f"{source.__name__}, a built-in", "Call it from a function of your own."
    elif not callable(source):
        kind = f"an object of type {type(source).__name__}"
        advice = "Pass a function, a bound method or an Agents SDK @function_tool."
    else:
        return
    raise TypeError(f"Cannot make a tool of {kind}. {advice}")
