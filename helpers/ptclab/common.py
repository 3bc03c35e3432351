"""The few small things that several parts need. This module imports none of those parts."""

import json
import re
import ssl
import tempfile
from collections.abc import Callable, Iterable
from ipaddress import ip_address
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from openai import APIStatusError, OpenAI

Item = dict[str, Any]
"""A JSON object of the protocol: an input or output item, a tool's definition or a request."""

PROGRAMS = {"type": "programmatic_tool_calling"}
"""The entry in `tools` that allows programs. As a `tool_choice`, it forces one."""

ENCRYPTED_REASONING = "reasoning.encrypted_content"
"""The entry in `include` without which a reasoning item that was not stored cannot be sent back."""

BILLED_HEADER = "x-ptclab-billed-requests"
"""On an error from the local runtime: how many requests the model had answered before it."""

POLL_SECONDS = 0.05  # a longer wait would hold up an interrupt on Windows
HIDDEN = "[hidden]"
SHORTEST_SECRET = 6  # anything shorter is a placeholder, and blanking it would garble the text


def without_secrets(text: str, secrets: Iterable[str]) -> str:
    """Blank out each secret, as written and as JSON spells it, and any bearer token."""
    for secret in map(str, secrets):
        if len(secret) >= SHORTEST_SECRET:
            text = text.replace(secret, HIDDEN).replace(json.dumps(secret)[1:-1], HIDDEN)
    return re.sub(r"(?i)(bearer )[\w.~+/=-]{16,}", rf"\1{HIDDEN}", text)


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


def certificate_advice(error: BaseException | None) -> str:
    """What to add to a connection error's message, if an untrusted certificate caused it."""
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    advice = (
        ". If your company signs its own certificates, set SSL_CERT_FILE to the path of its "
        "root certificate (a .pem file), and restart Python or the kernel."
    )
    return advice if error else ""


class ExtraText(str):
    """An option's value that we chose, marked so that it is still an extra after a trip through
    code that takes it for the caller's, as `compare`'s cache key does through `run`."""


Result = TypeVar("Result")

_REFUSAL_STATUSES = (400, 404, 422, 501)  # OpenRouter refuses an option with 404, vLLM with 501
_refused_extras: WeakKeyDictionary[OpenAI, dict[str, set[str]]] = WeakKeyDictionary()


def send_with_extras(
    send: Callable[[Item], Result], client: OpenAI, body: Item, extras: Item
) -> Result:
    """Return `send(body | extras)`, less any extra that the endpoint refuses.

    `extras` are the options that we add unasked. After a refusal, the request is sent again with
    one fewer. If that succeeds, they are left out from then on, for this client and model.
    What `body` holds is the caller's, so a refusal of that is raised.
    """
    marked = {name: value for name, value in body.items() if isinstance(value, ExtraText)}
    given = {name: value for name, value in body.items() if name not in marked}
    refused = _refused_extras.setdefault(client, {}).setdefault(body["model"], set())
    wanted = {name: value for name, value in (marked | extras).items() if name not in refused}
    kept = dict(wanted)
    while True:
        try:
            result = send(given | kept)
        except APIStatusError as error:
            suspects = _suspects(error, kept)
            if not suspects or error.status_code not in _REFUSAL_STATUSES or billed_before(error):
                raise
            del kept[suspects[-1]]
        else:
            refused.update(wanted.keys() - kept.keys())
            return result


def _suspects(error: APIStatusError, extras: Item) -> list[str]:
    """The extras that the error names, or else any, unless its code gives another cause."""
    named = [name for name, value in extras.items() if _names(error, name, value)]
    if named or str(error.code or "").isidentifier():
        return named
    return [name for name in extras if name != "include"]  # a wrong guess would lose reasoning


def _names(error: APIStatusError, name: str, value: object) -> bool:
    """Whether the error names the option or a part of it: "Encrypted content is not…"."""
    parts = [entry.rpartition(".")[2] for entry in value] if isinstance(value, list) else []
    if name == "text":
        parts = ["response_format"]  # its name in Chat Completions, which a gateway may call
    terms = "|".join(re.escape(term).replace("_", "[_ ]") for term in [name, *parts])
    return bool(re.search(rf"\b({terms})\b", str(error.body), re.IGNORECASE))


def billed_before(error: BaseException) -> int:
    headers = error.response.headers if isinstance(error, APIStatusError) else None
    return int(headers.get(BILLED_HEADER, 0)) if headers else 0
