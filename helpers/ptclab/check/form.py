"""Lesson 1's form, since JupyterLab can neither show nor create `.env`."""

from __future__ import annotations

import io
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from pathlib import Path
from textwrap import indent
from typing import Any

from dotenv.parser import parse_stream
from ipywidgets import Button, Checkbox, Dropdown, Layout, Password, Text, VBox

from ..connection.settings import (
    LOOKS_LIKE_A_KEY,
    base_url,
    choose,
    default_runtime,
    refuse_bad_values,
    settings_from,
)
from ..connection.variables import (
    ALL_NAMES,
    AZURE,
    EXAMPLE_URLS,
    OFFLINE,
    OTHER,
    RUNTIME,
    Names,
    SettingsError,
    Variables,
    filled,
    nearest_file,
    read_text,
    seems_to_set,
    shown,
    values_in,
)
from ..views.widgets import Panel, html_area
from .steps import check


@dataclass(frozen=True)
class Entry:
    """What a reader asks for. With no `names` it is the simulator."""

    names: Names | None = None
    url: str = ""
    model: str = ""
    key: str = field(default="", repr=False)
    keep_key: bool = False
    """Where `key` is empty, keep the saved key, as long as the endpoint stays the same."""
    local_runtime: bool = False


def saved_entry() -> tuple[Entry, bool]:
    """Return what the file holds, without the key, and whether it is switched to the simulator."""
    saved = values_in(_text_of(_course_file()))
    names = next((names for names in (AZURE, OTHER) if saved.keys() & names), None)
    if names is None:
        return Entry(), True
    model = saved.get(names.model, "")
    runtime = saved.get(RUNTIME, "").lower() or default_runtime(names)
    entry = Entry(
        names,
        url=_saved_url(saved, names) or "",
        model="" if LOOKS_LIKE_A_KEY.fullmatch(model) else model,
        keep_key=names.key in saved,
        local_runtime=runtime == "local",
    )
    return entry, Variables({}, saved).offline


def save_entry(entry: Entry) -> str:
    """Write the file and say what was done, or raise `SettingsError` and leave it as it was."""
    path = _course_file()
    text = _text_of(path)
    before = values_in(text)
    message = f"Saved in {shown(path)}."
    if entry.names is None:
        text = _edited(text, {OFFLINE: "1"})
    else:
        changes = _changes(entry, entry.names, before)
        text = _edited(text, changes, switch_off=OTHER if entry.names is AZURE else AZURE)
        if entry.keep_key and changes.get(entry.names.key) == "":
            message += " The saved key was for another endpoint, so it was removed."
    _require_that_it_takes_effect(values_in(text), before, shown(path))
    _write_privately(path, text)
    return message


def _changes(entry: Entry, names: Names, before: Mapping[str, str]) -> dict[str, str]:
    url, model, key = entry.url.strip(), entry.model.strip(), entry.key.strip()
    if not (url and model):
        raise SettingsError("Fill in both the endpoint and the name.")
    refuse_bad_values(model, key, names)
    changes = {
        names.url: base_url(url, names),
        names.model: model,
        names.key: key,
        RUNTIME: "local" if entry.local_runtime else "service",
        OFFLINE: "",
    }
    if entry.keep_key and not key and _saved_url(before, names) == changes[names.url]:
        del changes[names.key]
    return changes


def _require_that_it_takes_effect(
    saved: Mapping[str, str], before: Mapping[str, str], file: str
) -> None:
    """The environment comes before the file, and a form cannot change it for other notebooks."""
    both = Variables(filled(os.environ), saved, file)
    wanted, actual = settings_from(Variables({}, saved)), settings_from(both)
    if wanted and actual and not wanted.key:
        # A key in the environment will do, but it must not follow a change of endpoint either.
        same_endpoint = _saved_url(before, wanted.names) in (None, wanted.base_url)
        wanted = replace(wanted, key=actual.key) if same_endpoint else wanted
    if actual != wanted:
        differing = [n for n in ALL_NAMES if both.environment.get(n) not in (None, saved.get(n))]
        raise SettingsError(
            f"The environment would override this form, because it sets {', '.join(differing)}. "
            "Unset that in the terminal, and start JupyterLab again from there."
        )


def _saved_url(saved: Mapping[str, str], names: Names) -> str | None:
    if names.url not in saved:
        return None
    try:
        return base_url(saved[names.url], names)
    except SettingsError:
        return ""  # it may hold a password


def _course_file() -> Path:
    """The file beside the `notebooks` folder. One that is further up may be another project's."""
    here = Path.cwd()
    course = here.parent if here.name == "notebooks" else here
    found = nearest_file()
    return found if found and found.parent.is_relative_to(course) else course / ".env"


def _text_of(path: Path) -> str:
    return read_text(path) if path.exists() else ""


def _edited(text: str, changes: Mapping[str, str], switch_off: Sequence[str] = ()) -> str:
    """Set the variables in `changes`. Lines that would conflict with them become comments."""
    pieces, written = [], set()
    for binding in parse_stream(io.StringIO(text, newline=None)):
        line = binding.original.string.lstrip()
        blank_lines = binding.original.string.removesuffix(line)
        if binding.key and binding.key in changes:
            line = f"{binding.key}={changes[binding.key]}\n"
            written.add(binding.key)
        elif binding.value != "" and any(seems_to_set(n, line) for n in (*changes, *switch_off)):
            line = indent(line, "# ")
        pieces.append(blank_lines + line)
    kept = "".join(pieces)
    if kept and not kept.endswith("\n"):
        kept += "\n"
    added = [name for name, value in changes.items() if value and name not in written]
    return kept + "".join(f"{name}={changes[name]}\n" for name in added)


def _write_privately(path: Path, text: str) -> None:
    """Replace the file in one step, with one that only its owner can read."""
    target = path.resolve()
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".env.") as folder:
            draft = Path(folder, target.name)
            draft.touch(mode=0o600)
            draft.write_text(text, encoding="utf-8")
            draft.replace(target)
    except OSError as error:
        raise SettingsError(f"Cannot write {shown(path)}: {error.strerror}.") from None


_CHOICES = [
    ("The simulator (scripted, free)", ()),  # to a Dropdown, None means that nothing is chosen
    ("Azure OpenAI (billed)", AZURE),
    ("Another Responses endpoint (OpenAI, Ollama, vLLM)", OTHER),
]
_RUNTIMES = [("At the service", False), ("On this machine (the local runtime)", True)]


class SettingsForm(Panel):
    """`load` returns the saved entry and whether it is switched off. `submit` saves a new one."""

    def __init__(
        self,
        load: Callable[[], tuple[Entry, bool]],
        submit: Callable[[Entry, Callable[[str], None]], None],
    ) -> None:
        self._load, self._submit = load, submit
        self._saved = Entry()
        self._typed_key = ""
        self._lines: list[str] = []

        self.choice = Dropdown(description="Use", options=_CHOICES, **_wide())
        self.url = Text(description="Endpoint", **_wide())
        self.model = Text(**_wide())
        self.key = Password(description="Key", continuous_update=False, **_wide())
        self.keep_key = Checkbox(description="Keep the saved key", **_wide())
        self.runtime = Dropdown(description="Programs run", options=_RUNTIMES, **_wide())
        self.button = Button(description="Save and check", button_style="primary")
        self.result = html_area()
        self._details = VBox([self.url, self.model, self.key, self.keep_key, self.runtime])
        super().__init__([self.choice, self._details, self.button, self.result])

        self.choice.observe(lambda _: self._fill_in(), "value")
        self.key.observe(lambda _: self._take_key(), "value")
        self.button.on_click(lambda _: self._save())
        self._reload()

    def _reload(self) -> None:
        self._saved, switched_off = self._load()
        self.choice.value = () if switched_off else self._saved.names
        self._fill_in()

    def _fill_in(self) -> None:
        names = self.choice.value
        self._typed_key = ""  # it was meant for the endpoint that was showing
        self._details.layout.display = None if names else "none"
        if not names:
            return
        is_saved = names is self._saved.names
        entry = self._saved if is_saved else Entry(names, local_runtime=names is OTHER)
        self.url.value, self.url.placeholder = entry.url, EXAMPLE_URLS[names]
        self.model.value = entry.model
        self.model.description = "Deployment" if names is AZURE else "Model"
        self.runtime.value = entry.local_runtime
        self.keep_key.value = entry.keep_key
        self.keep_key.layout.display = None if entry.keep_key else "none"
        if entry.keep_key:
            self.key.placeholder = "A key is saved. Paste another to replace it."
        elif names is AZURE:
            self.key.placeholder = "Leave empty to sign in with Entra ID (az login)"
        else:
            self.key.placeholder = "Leave empty if the endpoint needs none"

    def _take_key(self) -> None:
        """Move the key out of the widget at once, because a widget's state can be saved."""
        if self.key.value:
            self._typed_key, self.key.value = self.key.value, ""
            self.key.placeholder = "Key received. Press Save and check to store it."

    def _save(self) -> None:
        entry = Entry(
            self.choice.value or None,
            self.url.value,
            self.model.value,
            self._typed_key,
            self.keep_key.value,
            self.runtime.value,
        )
        self._lines.clear()
        self.button.disabled, self.button.description = True, "Checking…"
        try:
            self._submit(entry, self.say)
            self._reload()
        except SettingsError as error:
            self.say(f"Nothing was saved. {error}")
            self._clear_misplaced_keys()
        finally:
            self.button.disabled, self.button.description = False, "Save and check"

    def _clear_misplaced_keys(self) -> None:
        for box in (self.url, self.model):
            if LOOKS_LIKE_A_KEY.search(box.value) or "@" in box.value or "key=" in box.value:
                box.value = ""

    def say(self, line: str) -> None:
        self._lines.append(line)
        text = escape("\n".join(self._lines))
        self.result.value = f'<pre style="white-space: pre-wrap; margin: 1em 0">{text}</pre>'


def _wide() -> dict[str, Any]:
    return {"layout": Layout(width="40em", max_width="98%"), "style": {"description_width": "8em"}}


def setup_form() -> Panel:
    """Show a form that writes `.env` and runs the check. `connect()` then uses those settings."""
    form = SettingsForm(saved_entry, _save_and_check)
    try:
        _, banner = choose()
        form.say(banner)
    except SettingsError as error:
        form.say(str(error))
    return form


def _save_and_check(entry: Entry, say: Callable[[str], None]) -> None:
    say(save_entry(entry))
    check(on_line=say)
