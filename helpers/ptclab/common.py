"""The few small things that several parts need. This module imports none of those parts."""

import json
import re
import tempfile
from collections.abc import Iterable
from ipaddress import ip_address
from pathlib import Path
from typing import Any

Item = dict[str, Any]
"""A JSON object of the protocol: an input or output item, a tool's definition or a request."""

PROGRAMS = {"type": "programmatic_tool_calling"}
"""The entry in `tools` that allows programs. As a `tool_choice`, it forces one."""

SHORTEST_SECRET = 6  # anything shorter is a placeholder, and blanking it would garble the text


def without_secrets(text: str, secrets: Iterable[str]) -> str:
    """Blank out each secret, as written and as JSON spells it, and any bearer token."""
    for secret in map(str, secrets):
        if len(secret) >= SHORTEST_SECRET:
            text = text.replace(secret, "[hidden]").replace(json.dumps(secret)[1:-1], "[hidden]")
    return re.sub(r"(?i)(bearer )[\w.~+/=-]{16,}", r"\1[hidden]", text)


def write_privately(path: Path, content: bytes) -> None:
    """Replace a file in one step, with one that only its owner can read."""
    target = path.resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=f"{target.name}.") as folder:
        draft = Path(folder, target.name)
        draft.touch(mode=0o600)
        draft.write_bytes(content)
        draft.replace(target)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
