"""Make sure that a saved run's write starts at most once, however often its file is resumed.

Before such a write starts, a small file is created to mark it. Creating a file that must not
exist yet is atomic, so only one process succeeds, and the mark outlasts a crash. A model that is
asked again may want its writes in another order, or in other words. So no write starts while the
run has a mark that it knows nothing of.
"""

import hashlib
import json
import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from .text import clip, printable
from .trace import Call, Run, RunError, refuse

FOLDER = ".ptclab-writes"


def require_never_started(run: Run, call: Call) -> None:
    if unknown := _unknown_writes(run):
        raise _held_back(run, call, unknown)
    if call.status != "not run":
        message = (
            f"{call.name} was started once and may have written, so it is not started again. Find "
            f"out what happened, then pass its result: {_how_to_answer(call)}."
        )
        raise refuse(run, call, "unknown outcome", message)


def mark_as_started(run: Run, call: Call) -> None:
    """Return only if no other resume has started a write, and none can start one unasked."""
    if not run.saved_in:
        return
    name = _mark_names(run)[call.call_id]
    made: list[Path] = []
    for folder in _folders(run):
        mark = folder / _digest(run.run_id) / name
        try:
            _create(mark, call)
        except FileExistsError:
            raise _held_back(run, call, {name: _in_words(call)}) from None
        except OSError as error:
            if folder == _users_folder():
                continue  # the mark beside the file is enough for the file itself
            _remove(made)
            message = (
                f"{call.name} was not started, because that cannot be recorded beside the saved "
                "run. Move the file to a folder that you can write to, and load it from there"
            )
            raise refuse(run, call, "denied", message, quote=str(error)) from error
        made.append(mark)
    # Of two processes that start different writes at once, at least one sees the other's mark.
    if others := {key: words for key, words in _unknown_writes(run).items() if key != name}:
        _remove(made)
        raise _held_back(run, call, others)


def mark_as_settled(run: Run, call: Call) -> None:
    """Mark a write that was held back and then answered by hand, since it may have been made."""
    for folder in _folders(run):
        with suppress(OSError):
            _create(folder / _digest(run.run_id) / _mark_names(run)[call.call_id], call)


def note_earlier_writes(run: Run) -> None:
    """Note, on a run that was just loaded, each waiting call that was started after the save."""
    waiting = [call for call in run.latest_calls if call.status == "not run"]
    if waiting and (unknown := _unknown_writes(run)):
        names = _mark_names(run)
        for call in waiting:
            if names[call.call_id] in unknown:
                run.stopped = str(_held_back(run, call, unknown))


def _held_back(run: Run, call: Call, unknown: dict[str, str]) -> RunError:
    if _mark_names(run)[call.call_id] in unknown:
        call.status = "running"
    message = (
        f"An earlier resume of this saved run started {', '.join(unknown.values())}, which may "
        f"have written. So {_in_words(call)} is not started. Find out what happened. If this call "
        "is still needed, make it yourself. Either way, pass its result: "
        f"{_how_to_answer(call)}."
    )
    return refuse(run, call, "unknown outcome", message)


def _how_to_answer(call: Call) -> str:
    return f"resume(..., results={{{call.call_id!r}: result}})"


def _unknown_writes(run: Run) -> dict[str, str]:
    """Describe, by its mark's name, each write that was started and has no result in this run."""
    if not run.saved_in:
        return {}
    names = _mark_names(run)
    marks = _marks_by_position(run, names)
    for folder in _folders(run):
        with suppress(OSError):
            marks |= {mark.name: _read(mark) for mark in (folder / _digest(run.run_id)).iterdir()}
    for call in run.calls:
        if call.status == "done":
            marks.pop(names[call.call_id], None)
    return dict(sorted(marks.items(), key=lambda mark: mark[1]))


def _mark_names(run: Run) -> dict[str, str]:
    """Name each call by its tool, its arguments and how many equal calls came before it.

    Its `call_id` would not do: a write that the model asks for after the point at which the run
    was saved gets a new one each time that the file is resumed.
    """
    names, seen = {}, Counter[tuple[str, str]]()
    for call in run.calls:
        arguments = call.arguments
        with suppress(ValueError, RecursionError):
            arguments = json.dumps(json.loads(arguments), sort_keys=True)
        names[call.call_id] = _digest(call.name, arguments, seen[call.name, arguments])
        seen[call.name, arguments] += not _was_malformed(call)
    return names


def _marks_by_position(run: Run, names: dict[str, str]) -> dict[str, str]:
    """Read the marks of ptclab 0.2: empty files, named after a call's place among its tool's.

    A place tells which write it was only if the call is in the saved file.
    """
    marks, folders = {}, _folders(run)
    in_file = {call.call_id for call in run.calls[: run.calls_in_file]}
    for tool in (function["name"] for function in run.functions):
        calls = [call for call in run.calls if call.name == tool and not _was_malformed(call)]
        for place, call in enumerate([*calls, None]):
            name = _digest(run.run_id, tool, place)
            # Unlike Path.exists, this does not raise where a folder may not be read.
            if not any(os.path.exists(folder / name) for folder in folders):  # noqa: PTH110
                continue
            if call and call.call_id in in_file:
                marks[names[call.call_id]] = _in_words(call)
            else:
                marks[name] = f"call {place + 1} of {tool}"
    return marks


def _was_malformed(call: Call) -> bool:
    return call.decision in ("arguments", "caller")


def _folders(run: Run) -> list[Path]:
    """Marks go beside the file, for whoever opens it, and with the user, for copies of it."""
    beside = [folder / FOLDER for folder in sorted(run.saved_in) if folder.is_dir()]
    return [*beside, _users_folder()] if run.saved_in else []


def _users_folder() -> Path:
    return user_state_path("ptclab", appauthor=False) / "writes"


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(list(parts)).encode()).hexdigest()[:32]


def _in_words(call: Call) -> str:
    return f"{call.name}({printable(clip(call.arguments, 200))})"


def _create(mark: Path, call: Call) -> None:
    with suppress(FileExistsError):  # a file is in the way, which `touch` reports
        mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch(mode=0o600, exist_ok=False)
    with mark.open("wb", buffering=0) as file:
        file.write(_in_words(call).encode())
        os.fsync(file.fileno())


def _read(mark: Path) -> str:
    with suppress(OSError):  # another account's mark is private
        if words := mark.read_text(encoding="utf-8", errors="replace"):
            return words
    return "a write"


def _remove(marks: list[Path]) -> None:
    for mark in marks:
        mark.unlink()
