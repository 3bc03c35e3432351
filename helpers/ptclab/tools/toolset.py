"""Several tools together: by name, in namespaces, and as a request's `tools` list."""

from collections.abc import Sequence
from dataclasses import replace

from ..common import PROGRAMS, Item
from .tool import MODES, AnyTool, Mode, Namespace, Tool, require_valid_name


def by_name(tools: Sequence[AnyTool]) -> dict[str, AnyTool]:
    if callable(tools):
        raise TypeError("Pass the tools as a list, even if there is only one: [my_tool].")
    named: dict[str, AnyTool] = {}
    for candidate in tools:
        if not isinstance(candidate, Tool):
            label = getattr(candidate, "__name__", type(candidate).__name__)
            raise TypeError(f"{label} is not a tool: use @tool, or tool(function, definition=...).")
        if candidate.name in named:
            raise ValueError(f"Two tools are named {candidate.name}.")
        named[candidate.name] = candidate
    return named


def namespace(name: str, description: str, tools: Sequence[AnyTool]) -> list[AnyTool]:
    """Return deferred copies of some tools, as a group.

    The model sees only the group's name and description until it loads them by tool search.
    """
    require_valid_name(name, "a namespace")
    group = Namespace(name, description)
    return [replace(each, namespace=group, defer_loading=True) for each in by_name(tools).values()]


def definitions(tools: Sequence[AnyTool], mode: Mode = "programmatic") -> list[Item]:
    """Return a request's whole `tools` list, with the service's own entries where needed."""
    if mode not in MODES:
        raise ValueError(f"mode must be one of {', '.join(MODES)}, not {mode!r}.")
    named = by_name(tools)
    entries: list[Item] = []
    members: dict[Namespace, list[Item]] = {}
    for each in named.values():
        group = each.namespace
        if group is None:
            entries.append(each.definition(mode))
            continue
        if group not in members:
            members[group] = []
            entries.append({"type": "namespace", **group._asdict(), "tools": members[group]})
        members[group].append(each.definition(mode))
    if any(each.defer_loading for each in named.values()):
        entries.append({"type": "tool_search"})
    if mode == "programmatic":
        entries.append(dict(PROGRAMS))
    return entries
