"""Lesson 1's form, since JupyterLab can neither show nor create `.env`."""

import re
import time
from collections.abc import Mapping
from html import escape
from math import inf
from textwrap import indent
from typing import Any

from ipywidgets import HTML, Button, Checkbox, Dropdown, Layout, Password, Text, VBox

from ..common import write_privately
from ..connection.settings import (
    HOW_TO_UNSET,
    LOOKS_LIKE_A_KEY,
    base_url,
    choose,
    kinds_set_up,
    refuse_bad_values,
    runtime_of,
)
from ..connection.variables import (
    ALL_NAMES,
    AZURE,
    EXAMPLE_URLS,
    FOR_ANOTHER_HOST,
    KEEP_OTHER_BYTES,
    OFFLINE,
    OTHER,
    RUNTIME,
    EnvFile,
    Names,
    SettingsError,
    Variables,
    course_folder,
    means_offline,
    read_variables,
    seems_to_set,
)
from ..views.widgets import Panel, html_area
from .steps import check

_CHOICES = [
    ("The simulator (scripted, free)", ()),  # to a Dropdown, None means that nothing is chosen
    ("Azure OpenAI (billed)", AZURE),
    ("Another Responses endpoint (OpenAI, Ollama, vLLM)", OTHER),
]
_RUNTIMES = [("At the service", "service"), ("On this machine (the local runtime)", "local")]
_IN_THE_FORMS_WORDS = {
    f"{RUNTIME}=local": '"Programs run" to "On this machine"',
    f"{RUNTIME}=service": '"Programs run" to "At the service"',
    f"Remove {AZURE.key}": 'Untick "Keep the saved key"',
    AZURE.url: '"Endpoint"',
    OTHER.url: '"Endpoint"',
    AZURE.model: '"Deployment"',
    OTHER.model: '"Model"',
    AZURE.key: '"Key"',
    OTHER.key: '"Key"',
}
# Only the page can tell that the kernel has gone. It then gives each widget this class.
_WHEN_THE_KERNEL_IS_GONE = """<style>
.ptclab-form .kernel-gone, .ptclab-form.jupyter-widgets-disconnected > :not(:first-child) {
  display: none }
.ptclab-form.jupyter-widgets-disconnected .kernel-gone { display: block }
</style><p class="kernel-gone">This form has lost its kernel. Run the cell again.</p>"""
# The second click of a double click waits in the kernel's queue until the check ends.
DOUBLE_CLICK_SECONDS = 1.0
_KEYS = (AZURE.key, OTHER.key)


class SettingsForm(Panel):
    """Shows the settings that are in use. Its button saves new ones, and checks them."""

    def __init__(self) -> None:
        self.choice = Dropdown(description="Use", options=_CHOICES, **_wide())
        self.url = Text(description="Endpoint", **_wide())
        self.model = Text(**_wide())
        self.key = Password(description="Key", continuous_update=False, **_wide())
        self.keep_key = Checkbox(description="Keep the saved key", **_wide())
        self.runtime = Dropdown(description="Programs run", options=_RUNTIMES, **_wide())
        self.button = Button(description="Save and check", button_style="primary")
        self.result = html_area()
        self._details = VBox([self.url, self.model, self.key, self.keep_key, self.runtime])
        notice = HTML(_WHEN_THE_KERNEL_IS_GONE)
        super().__init__([notice, self.choice, self._details, self.button, self.result])
        self.add_class("ptclab-form")
        self._typed_key = ""
        self._checked_at = -inf

        self.choice.observe(lambda _: self._fill_in(), "value")
        self.key.observe(lambda _: self._take_key(), "value")
        for each in (self.choice, *self._details.children):
            each.observe(lambda _: self._changed(), "value")
        self.button.on_click(lambda _: self._submit())
        self._load()
        self._show(_in_use())

    def _load(self) -> None:
        variables = read_variables()
        kinds = kinds_set_up(variables)
        self.choice.value = kinds[0] if kinds and not variables.offline else ()
        self._fill_in()

    def _fill_in(self) -> None:
        names, variables = self.choice.value, read_variables()
        self._typed_key = ""  # it was meant for the endpoint that was showing
        self._details.layout.display = None if names else "none"
        if not names:
            return
        self._fill_in_without_keys(variables.get(names.url), variables.get(names.model))
        self.url.placeholder = EXAMPLE_URLS[names]
        self.model.description = "Deployment" if names is AZURE else "Model"
        set_runtime = variables.get(RUNTIME) if names in kinds_set_up(variables) else ""
        self.runtime.value = "local" if runtime_of(set_runtime, names) == "local" else "service"
        self.keep_key.value = names.key in variables.file.values
        self.keep_key.layout.display = None if self.keep_key.value else "none"
        if names.key in variables.environment:
            self.key.placeholder = f"The key comes from {names.key} in the environment"
        elif self.keep_key.value:
            self.key.placeholder = "A key is saved. Paste another to replace it."
        elif names is AZURE:
            self.key.placeholder = "Leave empty to sign in with Entra ID (az login)"
        else:
            self.key.placeholder = "Leave empty if the endpoint needs none"

    def _take_key(self) -> None:
        """Move the key out of the widget at once, because a widget's state can be saved."""
        if self.key.value:
            self._typed_key, self.key.value = self.key.value.strip(), ""
            self.key.placeholder = "Key received. Press Save and check to store it."

    def _fill_in_without_keys(self, url: str, model: str) -> None:
        self.url.value = _without_a_key(url, self.choice.value) if url.isprintable() else ""
        is_a_name = model.isprintable() and not LOOKS_LIKE_A_KEY.search(model)
        self.model.value = model if is_a_name else ""

    def _changed(self) -> None:
        self._checked_at = -inf
        self._show("Not saved yet.", _in_use())

    def _submit(self) -> None:
        if time.monotonic() - self._checked_at < DOUBLE_CLICK_SECONDS:
            return
        try:
            saved = _save(self._wanted(), self.choice.value or None)
        except SettingsError as error:
            self._fill_in_without_keys(self.url.value, self.model.value)
            self._show(f"Nothing was saved. {_in_the_forms_words(str(error))}\n", _in_use())
            return
        self._load()
        self._check(saved)
        self._checked_at = time.monotonic()

    def _wanted(self) -> dict[str, str]:
        """Return the value that each variable should have. An empty one is not set."""
        if not (names := self.choice.value):
            return {OFFLINE: "1"}
        url, model, key = self.url.value.strip(), self.model.value.strip(), self._typed_key
        if not (url and model):
            raise SettingsError(f"Fill in both {names.url} and {names.model}.")
        url, saved = base_url(url, names), EnvFile.nearest().values
        if self.keep_key.value and not key and names.key in saved:
            if _host(url) != _host(saved.get(names.url, url)):
                raise SettingsError(
                    "The saved key belongs to another host, so it is not sent to this one. "
                    'Paste the key for this one, or untick "Keep the saved key".'
                )
            key = saved[names.key]
        refuse_bad_values(model, key, names)
        wanted = {names.url: url, names.model: model, names.key: key, RUNTIME: self.runtime.value}
        return dict.fromkeys(ALL_NAMES, "") | wanted

    def _check(self, saved: str) -> None:
        lines = [saved]

        def say(line: str) -> None:
            lines.append(_in_the_forms_words(line) if line.startswith("Fix:") else line)
            self._show(*lines, "…")

        self.button.disabled, self.button.description = True, "Checking…"
        try:
            check(on_line=say)
        except KeyboardInterrupt:
            lines.append("Interrupted: the settings are saved, but the check did not finish.")
        finally:
            self.button.disabled, self.button.description = False, "Save and check"
        self._show(*lines)

    def _show(self, *lines: str) -> None:
        text = escape("\n".join(lines))
        self.result.value = f'<pre style="white-space: pre-wrap; margin: 1em 0">{text}</pre>'


def _wide() -> dict[str, Any]:
    return {"layout": Layout(width="40em", max_width="98%"), "style": {"description_width": "8em"}}


def _in_use() -> str:
    try:
        return choose()[1]
    except SettingsError as error:
        return str(error)


def _without_a_key(address: str, names: Names) -> str:
    try:
        return base_url(address, names)
    except SettingsError:
        return "" if _may_hold_a_key(address) else address


def _may_hold_a_key(text: str) -> bool:
    return bool(LOOKS_LIKE_A_KEY.search(text)) or "@" in text or "?" in text


def _in_the_forms_words(text: str) -> str:
    """Name the fields in place of their variables, but for those that the form cannot change."""
    environment = read_variables().environment
    for phrase, words in _IN_THE_FORMS_WORDS.items():
        if not any(name in environment for name in re.findall(r"\w+", phrase)):
            text = re.sub(rf"\b{phrase}\b", words, text)
    return text


def _save(wanted: dict[str, str], names: Names | None) -> str:
    """Write the file and say what was done, or raise `SettingsError` and leave it as it was."""
    now, file = read_variables(), EnvFile.nearest()
    in_environment = [name for name in wanted if name in now.environment]
    if overriding := [name for name in in_environment if not _agrees(name, wanted, names, now)]:
        raise SettingsError(
            f"The environment would override this form, because it sets {', '.join(overriding)}. "
            + HOW_TO_UNSET
        )
    if names:
        # Written to the file, the environment's values would seem to come from there.
        needs_its_url = wanted[names.key] or names.url in file.values
        optional = [names.model, RUNTIME] if needs_its_url else [names.url, names.model, RUNTIME]
        wanted = {n: v for n, v in wanted.items() if not (n in optional and n in in_environment)}
    if not file.path.parent.is_relative_to(course_folder()):  # it may be another project's
        file = EnvFile(course_folder() / ".env")
    try:
        write_privately(file.path, _edited(file, wanted).encode(file.encoding, KEEP_OTHER_BYTES))
    except OSError as error:
        raise SettingsError(f"Cannot write {file.name}: {error.strerror}.") from None
    message = f"Saved in {file.name} at {time.strftime('%H:%M:%S')}."
    if any(key in file.values and wanted.get(key) not in (None, file.values[key]) for key in _KEYS):
        message += " The previous key stays there as a comment."
    return message


def _agrees(name: str, wanted: Mapping[str, str], names: Names | None, now: Variables) -> bool:
    """Whether the environment's value, which comes before the file's, is as the form wants it."""
    value = now.environment[name]
    if name == OFFLINE:
        return means_offline(value) == means_offline(wanted[name])
    if names and name == names.url:
        return _without_a_key(value, names) == wanted[name]
    if names and name == names.key and not wanted[name]:
        # A key in the environment will do, but it must not follow a change of host.
        return _host(now.get(names.url)) in ("", _host(wanted[names.url]))
    return wanted[name] == (value.lower() if name == RUNTIME else value)


def _host(address: str) -> str:
    """The host and port, even of an address that lacks its `http://`."""
    return re.split("[/?#]", address.split("://", 1)[-1])[0].lower()


def _edited(file: EnvFile, changes: Mapping[str, str]) -> str:
    """Return the file's text with the changes made.

    A line becomes a comment if it conflicts with them, or if it is replaced and may hold a key.
    """
    newline = "\r\n" if "\r\n" in file.text else "\n"
    in_force = {binding.key: binding for binding in file.lines}
    left_behind = [
        key
        for url, _, key in (AZURE, OTHER)
        if url in changes and _host(changes[url]) != _host(file.values.get(url, ""))
    ]
    pieces = []
    for binding in file.lines:
        name, line = binding.key or "", binding.original.string.lstrip()
        pieces.append(binding.original.string.removesuffix(line))  # the blank lines before it
        if line and not line.endswith("\n"):
            line += newline
        if changes.get(name) and binding is in_force[name]:
            if changes[name] != file.values.get(name):
                if binding.value and (name in _KEYS or _may_hold_a_key(line)):
                    pieces.append(indent(line, "# "))
                line = f"{name}={changes[name]}{newline}"
        elif name == OFFLINE:
            line = ""
        elif name in left_behind and binding.value:
            line = f"{FOR_ANOTHER_HOST}{name}={binding.value}{newline}"
        elif binding.value != "" and any(seems_to_set(each, line) for each in changes):
            line = indent(line, "# ")
        pieces.append(line)
    added = [name for name, value in changes.items() if value and name not in in_force]
    return "".join([*pieces, *(f"{name}={changes[name]}{newline}" for name in added)])
