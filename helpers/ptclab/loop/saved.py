"""Save a run as versioned JSON, load it again, and replay its calls as a regression test."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from ..common import Item, write_privately
from ..tools.tool import AnyTool, Mode
from ..tools.toolset import by_name
from ..tools.values import differences
from .calls import checked_arguments
from .jobs import result_of
from .marks import note_earlier_writes
from .policy import Policy
from .run import new_items
from .trace import Exchange, Run, RunError

FORMAT = "ptclab.run"
VERSION = 2
NOT_CHOSEN = {"threads": 32, "tool_timeout": 60.0}
"""What a file holds for these two when the caller left them out. If the caller gave these very
values, the file lists their names under `chosen`."""


@dataclass
class _Limits:
    max_turns: int | float
    max_calls: int | float
    threads: int | float
    tool_timeout: float
    retry_budget: float
    show_errors: bool
    chosen: list[str] = field(default_factory=list)


@dataclass
class _Saved:
    run_id: str
    model: str
    mode: Mode
    opening: list[Item]
    tools: list[Item]
    options: Item
    exchanges: list[Exchange]
    answer: str | None
    refusal: str | None
    stopped: str | None
    lost_requests: int
    limits: _Limits
    guards: list[Literal["authorize", "stop_if"]]
    """Which of these the run had. A function cannot be saved."""


_LIMITS = [each.name for each in fields(_Limits) if each.name != "chosen"]
_RUN_FIELDS = [each.name for each in fields(_Saved) if each.name not in ("limits", "guards")]


def save(run: Run, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write the run's prompt, items and results to a file that only its owner can read.

    Credentials, `user` and the text of exceptions are never written.
    """
    target = Path(path).expanduser().resolve()
    if target.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Pass overwrite=True to replace it.")
    target.parent.mkdir(parents=True, exist_ok=True)
    run.saved_in.add(target.parent)
    write_privately(target, (json.dumps(_as_data(run), indent=1) + "\n").encode())


def _as_data(run: Run) -> dict[str, Any]:
    limits = {name: getattr(run.policy, name) for name in _LIMITS}
    chosen = [name for name, value in NOT_CHOSEN.items() if limits[name] == value]
    limits |= {name: NOT_CHOSEN[name] for name in NOT_CHOSEN if limits[name] == vars(Policy)[name]}
    saved = _Saved(
        **{name: getattr(run, name) for name in _RUN_FIELDS},
        limits=_Limits(**limits, chosen=chosen),
        guards=[
            name
            for name in ("authorize", "stop_if")
            if getattr(run.policy, name) is not None or name in run.missing_guards
        ],
    )
    data: dict[str, Any] = TypeAdapter(_Saved).dump_python(saved)
    if not chosen:
        del data["limits"]["chosen"]
    data["stopped"] = _unquoted(run.stopped, run.stopped_quote)
    for exchange in data["exchanges"]:
        if not exchange["extra_turns"]:
            del exchange["extra_turns"]
        for call in exchange["calls"]:
            call["error"] = _unquoted(call["error"], call.pop("error_quote"))
    return {"format": FORMAT, "version": VERSION} | data


def _unquoted(text: str | None, quote: str) -> str | None:
    return text.removesuffix(f": {quote}") if text else text


def load(path: str | os.PathLike[str]) -> Run:
    """Read a saved run, to view, replay or resume."""
    source = Path(path).expanduser()
    saved = _read(source)
    limits = {name: getattr(saved.limits, name) for name in _LIMITS}
    for name, value in NOT_CHOSEN.items():
        if limits[name] == value and name not in saved.limits.chosen:
            del limits[name]
    run = Run(
        **{name: getattr(saved, name) for name in _RUN_FIELDS},
        policy=Policy(**limits),
        missing_guards=list(saved.guards),
        saved_in={source.resolve().parent},
    )
    run.unsent = new_items(run)
    note_earlier_writes(run)
    return run


def _read(path: Path) -> _Saved:
    try:
        data = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON: {error}") from None
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise ValueError(f"{path} is not a run saved by ptclab.")
    if data.get("version") == 1:
        data = _from_version_1(data)
    elif data.get("version") != VERSION:
        raise ValueError(
            f"{path} has format version {data.get('version')!r}, and this ptclab reads up to "
            f"version {VERSION}. Upgrade ptclab."
        )
    try:
        return TypeAdapter(_Saved).validate_python(data)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise ValueError(f"{path} is damaged at {place}: {problem['msg']}") from None


def _from_version_1(data: dict[str, Any]) -> dict[str, Any]:
    """Add what version 2 added. The new fields of an exchange take their defaults."""
    exchanges, limits = data.get("exchanges"), data.get("limits")
    # The first exchange, with its duration, differs between runs and is the same in all the
    # files of one run. Its calls are left out, since they change as the run goes on.
    if isinstance(exchanges, list) and exchanges and isinstance(exchanges[0], dict):
        identity = {name: exchanges[0].get(name) for name in ("sent", "output", "seconds")}
    else:
        identity = data
    run_id = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:32]
    if isinstance(limits, dict):
        limits = limits | {"show_errors": False}
    return data | {"run_id": run_id, "lost_requests": 0, "limits": limits}


class Divergence(AssertionError):
    """Today's tools no longer do what they did in a saved run."""


def replay(
    run: Run, tools: Sequence[AnyTool], *, user: object = None, run_writes: bool = False
) -> str:
    """Repeat a run's finished calls, with no model, and raise at the first that differs.

    A writing tool only has its arguments checked, unless `run_writes` is set.
    """
    named = by_name(tools)
    # A result that was supplied by hand never came from a tool, and may stand for a declined write.
    finished = [
        (request, call)
        for request, exchange in enumerate(run.exchanges, 1)
        for call in exchange.calls
        if call.status == "done" and call.decision != "supplied"
    ]
    if not finished:
        raise ValueError("This run has no finished call, so replaying it would test nothing.")
    skipped = 0
    for number, (request, call) in enumerate(finished, 1):
        where = f"Request {request}, call {number}, {call.name}({call.arguments[:200]})"
        copy = replace(call)  # a refusal is noted on the call
        try:
            arguments = checked_arguments(run, copy, named, user)
            if named[call.name].writes and not run_writes:
                skipped += 1
                continue
            output = result_of(run, copy, named[call.name], arguments, user)
        except RunError as error:
            raise Divergence(f"{where}: {error}") from error.__cause__
        now, was = json.loads(output), json.loads(call.output or "null")
        if change := next(differences(now, was, "result"), None):
            raise Divergence(f"{where}: {change}")
    return f"Calls that gave the same result: {len(finished) - skipped}. Writes not run: {skipped}."
