"""Make sure that a saved run's write starts at most once, however often its file is resumed.

Before such a write starts, a small file is created to mark it. Creating a file that must not
exist yet is atomic, so only one process succeeds, and the mark outlasts a crash. A model that is
asked again may want its writes in another order, or in other words. So no write starts while a
marked one has no result in this run.
"""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import lru_cache, partial
from pathlib import Path

from platformdirs import user_state_path

from .policy import Policy
from .text import clip, printable
from .trace import Call, Run, RunError, refuse

FOLDER = ".ptclab-writes"


def require_never_started(run: Run, call: Call) -> None:
    if started := _writes_without_results(run):
        raise _held_back(run, call, started)
    if call.status != "not run":
        raise _held_back(run, call, [_in_words(call)])


def mark_as_started(run: Run, call: Call) -> None:
    """Return only if no other resume has started a write, and none can start one unasked."""
    if not run.saved_in:
        return
    name = _mark_names(run)[call.call_id]
    with ExitStack() as on_failure:
        for folder in _folders(run):
            try:
                on_failure.callback(_create(folder / _digest(run.run_id) / name, call).unlink)
            except FileExistsError:
                raise _held_back(run, call, [_in_words(call)]) from None
            except OSError as error:
                if folder == _users_folder():
                    continue  # the mark beside the file is enough for the file itself
                message = (
                    f"{call.name} was not started, because that cannot be recorded beside the "
                    "saved run. Move the file to a folder that you can write to, and load it again"
                )
                raise refuse(run, call, "denied", message, quote=str(error)) from error
        # Of two processes that start different writes at once, one at least sees the other's mark.
        if started := _writes_without_results(run, besides=name):
            raise _held_back(run, call, started)
        on_failure.pop_all()


def mark_as_settled(run: Run, call: Call) -> None:
    """Mark a write that was held back and then answered by hand, since it may have been made."""
    for folder in _folders(run):
        with suppress(OSError):
            _create(folder / _digest(run.run_id) / _mark_names(run)[call.call_id], call)


def note_earlier_writes(run: Run) -> None:
    """Note, on a run that was just loaded, each waiting call that was started after the save."""
    names = _mark_names(run)
    run.older_marks = _older_marks(run, names)
    marks = run.older_marks | _marks(run)
    for call in run.latest_calls:
        if call.status == "not run" and names[call.call_id] in marks:
            call.status = "running"
            run.stopped = str(_held_back(run, call, [_in_words(call)]))


def _held_back(run: Run, call: Call, started: list[str]) -> RunError:
    message = (
        f"This run has already started {clip(', '.join(started), 2000)}, which may have written. "
        f"So {_in_words(call)} is held back. Find out what happened, and make that call yourself "
        f"if it is still needed. Then: resume(..., results={{{call.call_id!r}: its_result}})."
    )
    return refuse(run, call, "unknown outcome", message)


def _writes_without_results(run: Run, besides: str = "") -> list[str]:
    """Describe each write that has a mark, and no result in this run."""
    if not run.saved_in:
        return []
    names = _mark_names(run)
    known = {besides, *(names[call.call_id] for call in run.calls if call.status == "done")}
    newer = [_read(folder / name) for name, folder in _marks(run).items() if name not in known]
    return sorted(newer + [words for name, words in run.older_marks.items() if name not in known])


def _marks(run: Run) -> dict[str, Path]:
    return _listing(folder / _digest(run.run_id) for folder in _folders(run))


def _listing(folders: Iterable[Path]) -> dict[str, Path]:
    """Return each name in these folders, with a folder that holds it."""
    names: dict[str, Path] = {}
    for folder in folders:
        with suppress(OSError):
            names |= dict.fromkeys(os.listdir(folder), folder)  # noqa: PTH208
    return names


def _older_marks(run: Run, names: dict[str, str]) -> dict[str, str]:
    """Describe the marks of ptclab 0.2: empty files, named after a call's place among its tool's.

    A place tells which write it was only if that call is in the saved file.
    """
    marks, present = {}, _listing(_folders(run))
    well_formed = [call for call in run.calls if call.decision not in ("arguments", "caller")]
    for tool in (function["name"] for function in run.functions):
        calls = [(names[c.call_id], _in_words(c)) for c in well_formed if c.name == tool]
        later = [(tool, f"a later call of {tool}")] * Policy.max_calls
        for place, (name, words) in enumerate(calls + later):
            if present and _digest(run.run_id, tool, place) in present:
                marks[name] = words
    return marks


def _mark_names(run: Run) -> dict[str, str]:
    """Name each call by its tool, its arguments and how many equal calls came before it.

    Its `call_id` would not do: a write that the model asks for after the point at which the run
    was saved gets a new one each time that the file is resumed.
    """
    names, seen = {}, Counter[str]()
    for call in run.calls:
        identity = _identity(call.name, call.arguments)
        seen[identity] += 1
        names[call.call_id] = f"{identity}-{seen[identity]}"
    return names


@lru_cache(maxsize=4096)  # every write asks this about every call
def _identity(tool: str, arguments: str) -> str:
    with suppress(ValueError, RecursionError):
        arguments = json.dumps(json.loads(arguments), sort_keys=True)
    return _digest(tool, arguments)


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


def _create(mark: Path, call: Call) -> Path:
    mark.parent.mkdir(parents=True, exist_ok=True)
    with open(mark, "xb", buffering=0, opener=partial(os.open, mode=0o600)) as file:
        file.write(_in_words(call).encode())
        os.fsync(file.fileno())
    return mark


def _read(mark: Path) -> str:
    try:
        return mark.read_text(encoding="utf-8", errors="replace") or "a write"
    except OSError:
        return "a write of another account's"
