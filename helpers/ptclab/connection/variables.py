"""The names of the settings, and the two places that hold them: the environment and `.env`."""

import io
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple, Self

from dotenv import find_dotenv
from dotenv.main import resolve_variables
from dotenv.parser import parse_stream


class Names(NamedTuple):
    """The three variables that describe one endpoint."""

    url: str
    model: str
    key: str


AZURE = Names("AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_DEPLOYMENT", "AZURE_OPENAI_API_KEY")
OTHER = Names("PTCLAB_MODEL_URL", "PTCLAB_MODEL", "PTCLAB_MODEL_KEY")
EXAMPLE_URLS = {AZURE: "https://my-resource.openai.azure.com", OTHER: "http://localhost:11434/v1"}
RUNTIME = "PTCLAB_RUNTIME"
OFFLINE = "PTCLAB_OFFLINE"
ALL_NAMES = (*AZURE, *OTHER, RUNTIME, OFFLINE)


class SettingsError(ValueError):
    """A setting is missing or unusable. The message names the variable, never its value."""


class MissingSettings(SettingsError):
    """A setting that is needed has no value."""


KEEP_OTHER_BYTES = "surrogateescape"
"""Our settings are ASCII. Other lines may be in any code page, and are written back unchanged."""

FOR_ANOTHER_HOST = "# For another host: "
"""How the form marks a key that it leaves behind. A copy in the environment is left behind too."""


class EnvFile:
    """The lines of a `.env` file, and the values that they set."""

    def __init__(self, path: Path, text: str = "", encoding: str = "utf-8") -> None:
        self.path, self.text, self.encoding = path, text, encoding
        self.name = os.path.relpath(path)  # a full path would put a user's name in a notebook
        self.lines = list(parse_stream(io.StringIO(text)))
        pairs = [(line.key, line.value) for line in self.lines if line.key]
        self.values = _filled(resolve_variables(pairs, override=True))

    @classmethod
    def nearest(cls) -> Self:
        """Read the file in the working folder or above. With none, return an empty one."""
        # Notepad appends .txt unless it is told not to.
        found = filter(None, (find_dotenv(name, usecwd=True) for name in (".env", ".env.txt")))
        path = max(map(Path, found), key=lambda path: len(path.parts), default=None)
        if path is None:
            return cls(course_folder() / ".env")
        name = os.path.relpath(path)
        try:
            raw = path.read_bytes()
            encoding = json.detect_encoding(raw)  # UTF-8 or UTF-16, by its first bytes
            text = raw.decode(encoding, KEEP_OTHER_BYTES)
        except OSError as error:
            raise SettingsError(f"Cannot open {name}: {error.strerror}.") from None
        except UnicodeError:
            raise SettingsError(f"{name} mixes two encodings. Save it as UTF-8.") from None
        # PowerShell's >> appends UTF-16, even to a UTF-8 file.
        return cls(path, text.replace("\0", ""), encoding)

    def holds(self, name: str, value: str) -> bool:
        """Whether the file has this value: in force, with its line's comment on, or left behind."""
        typed = [line.original.string.partition("=")[2] for line in self.lines if line.key == name]
        is_left_behind = f"{FOR_ANOTHER_HOST}{name}={value}" in self.text.splitlines()
        return value in (self.values.get(name), *map(str.strip, typed[-1:])) or is_left_behind

    def refuse_unclear_lines(self) -> None:
        for name in ALL_NAMES:
            values = [
                line.value for line in self.lines if line.key == name and line.value is not None
            ]
            if not values and seems_to_set(name, self.text):
                raise SettingsError(
                    f"Cannot read {name} in {self.name}. Write the line as {name}=value"
                )
            # The last line would win, and get a key that was written for an earlier one.
            if name in (AZURE.url, OTHER.url) and any(v and v != values[-1] for v in values):
                raise SettingsError(f"{name} is set twice in {self.name}. Remove one of the lines.")


@dataclass(frozen=True)
class Variables:
    """What each place holds. An empty value counts as not set, and is left out."""

    environment: Mapping[str, str] = field(repr=False)
    file: EnvFile

    def get(self, name: str) -> str:
        return self.environment.get(name) or self.file.values.get(name, "")

    def place(self, name: str) -> str:
        """Where the value that `get` returns comes from."""
        return "the environment" if name in self.environment else self.file.name

    @property
    def offline(self) -> bool:
        return means_offline(self.get(OFFLINE))


def read_variables() -> Variables:
    try:
        file = EnvFile.nearest()
    except SettingsError:
        if not means_offline(os.getenv(OFFLINE, "")):
            raise
        file = EnvFile(course_folder() / ".env")  # the simulator needs nothing from it
    _update_copies(file)
    environment = _filled(os.environ)
    return Variables({n: v for n, v in environment.items() if not file.holds(n, v)}, file)


_copies: dict[tuple[Path, str], str] = {}
"""The variables that repeated a file when it was last read, with their values."""


def _update_copies(file: EnvFile) -> None:
    """Keep the variables that came from the file in step with it.

    VS Code copies `.env` into a kernel's environment as the kernel starts. Left as it is, that
    copy would override every later change to the file.
    """
    for name in ALL_NAMES:
        if name in os.environ and _copies.pop((file.path, name), None) == os.environ[name]:
            del os.environ[name]
            if name in file.values:
                os.environ[name] = file.values[name]
        if (value := os.getenv(name)) and file.holds(name, value.strip()):
            _copies[file.path, name] = value


def course_folder() -> Path:
    """Where `.env` belongs: beside the `notebooks` folder."""
    here = Path.cwd()
    return here.parent if here.name == "notebooks" else here


def means_offline(value: str) -> bool:
    # Anything but a clear "no" does, so that a typo cannot spend money.
    return value.strip().lower() not in ("", "0", "false", "no", "off")


def seems_to_set(name: str, text: str) -> bool:
    """Whether a line has the name before any `=`, as `set NAME=…` and `name: …` do."""
    return re.search(rf"(?im)^[^#=\n]*\b{name}\b", text) is not None


def _filled(values: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value.strip() for name, value in values.items() if value and value.strip()}


# Samples and other tools combine these words freely. Any other word, as in AZURE_STORAGE_KEY or
# AZURE_OPENAI_EMBEDDING_DEPLOYMENT, marks a setting for something else.
_NEAR_NAME = re.compile(
    r"(?P<prefix>AZURE|AOAI|PTCLAB)"
    r"(_?(OPEN|AI|API|FOUNDRY|PROJECT|INFERENCE|RESOURCE|CHAT|RESPONSES|COMPLETION|MODEL|BASE))*"
    r"_((?P<url>ENDPOINT|URL|URI|BASE)|(?P<model>DEPLOYMENT|MODEL)|(?P<key>KEY|APIKEY))"
    r"(_NAME|_ID|_URL)?"
)


def intended_name(name: str) -> str | None:
    """Return the setting that a variable of another name was probably meant to be."""
    if name in ALL_NAMES:
        return None
    if near := _NEAR_NAME.fullmatch(name.upper()):
        names = OTHER if near["prefix"] == "PTCLAB" else AZURE
        if near["url"]:
            return names.url
        return names.key if near["key"] else names.model
    misspelt = get_close_matches(name.upper(), ALL_NAMES, n=1, cutoff=0.9)
    return misspelt[0] if misspelt else None
