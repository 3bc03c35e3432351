"""Requests that a real model could serve and the scripted one cannot. They are refused."""

from ...common import PROGRAMS, Item
from ..errors import unsupported
from ..models.conversation import Conversation, caller_id
from .shapes import MEDIA_PARTS


def refuse_media(conversation: Conversation) -> None:
    for message in conversation.of("message"):
        parts = message["content"]
        if isinstance(parts, list) and any(part["type"] in MEDIA_PARTS for part in parts):
            raise unsupported("images or files with its scripted model", "input")


def refuse_unmet_choice(conversation: Conversation, output: list[Item]) -> None:
    """A script cannot improvise, so its plan must happen to meet the request's `tool_choice`."""
    if not _meets(conversation.body.get("tool_choice"), _tools_used(output)):
        raise unsupported(
            "a tool_choice that its scripted model's plan does not meet", "tool_choice"
        )


def _tools_used(output: list[Item]) -> list[Item]:
    """The tools behind these items, each written as a `tool_choice` names it."""
    used: list[Item] = []
    for item in output:
        if item["type"] in ("program", "program_output") or caller_id(item):
            used.append(PROGRAMS)
        if item["type"] == "function_call":
            used.append({"type": "function", "name": item["name"]})
    return used


def _meets(choice: str | Item | None, used: list[Item]) -> bool:
    match choice:
        case None | "auto" | "none":
            return True
        case "required":
            return bool(used)
        case {"type": "allowed_tools", "mode": mode, "tools": list(allowed)}:
            return all(tool in allowed for tool in used) and _meets(mode, used)
    return choice in used
