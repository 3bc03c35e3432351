"""The names of the settings, and the two places that hold them: the environment and `.env`."""

import io
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes
from dotenv import dotenv_values, find_dotenv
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

# Samples and other tools combine these words freely. Any other word, as in AZURE_STORAGE_KEY or
# AZURE_OPENAI_EMBEDDING_DEPLOYMENT, marks a setting for something else.
_NEAR_NAME = re.compile(
    r"(?P<prefix>AZURE|AOAI|PTCLAB)"
    r"(_?(OPEN|AI|API|FOUNDRY|PROJECT|INFERENCE|RESOURCE|CHAT|RESPONSES|COMPLETION|MODEL|BASE))*"
    r"_((?P<url>ENDPOINT|URL|URI|BASE)|(?P<model>DEPLOYMENT|MODEL)|(?P<key>KEY|APIKEY))"
    r"(_NAME|_ID|_URL)?"
)


class SettingsError(ValueError):
    """A setting is missing or unusable. The message names the variable, never its value."""


class MissingSettings(SettingsError):
    """A setting that is needed has no value."""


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


ENVIRONMENT = "the environment"


@dataclass(frozen=True)
class Variables:
    """What each place holds. An empty value counts as not set, and is left out."""

    environment: Mapping[str, str] = field(repr=False)
    saved: Mapping[str, str] = field(repr=False)
    file: str = ".env"

    def get(self, name: str) -> str:
        return self.environment.get(name) or self.saved.get(name, "")

    def place(self, name: str) -> str:
        """Where the value that `get` returns comes from."""
        return ENVIRONMENT if name in self.environment else self.file

    @property
    def offline(self) -> bool:
        # Anything but a clear "no" means offline, so that a typo cannot spend money.
        return self.get(OFFLINE).lower() not in ("", "0", "false", "no", "off")


def read_variables() -> Variables:
    without_file = Variables(filled(os.environ), {})
    path = nearest_file()
    if path is None or without_file.offline:
        return without_file
    text = read_text(path)
    _refuse_unclear_lines(text, shown(path))
    return Variables(without_file.environment, values_in(text), shown(path))


def _refuse_unclear_lines(text: str, file: str) -> None:
    lines = [line for line in parse_stream(io.StringIO(text)) if line.value is not None]
    for name in ALL_NAMES:
        values = [line.value for line in lines if line.key == name]
        if not values and seems_to_set(name, text):
            raise SettingsError(f"Cannot read {name} in {file}. Write the line as {name}=value")
        # The last line would win, and get a key that was written for an earlier one.
        if name in (AZURE.url, OTHER.url) and any(v and v != values[-1] for v in values):
            raise SettingsError(f"{name} is set twice in {file}. Remove one of the lines.")


def values_in(text: str) -> dict[str, str]:
    return filled(dotenv_values(stream=io.StringIO(text)))


def seems_to_set(name: str, text: str) -> bool:
    """Whether a line has the name before any `=`, as `set NAME=…` and `name: …` do."""
    return re.search(rf"(?im)^[^#=\n]*\b{name}\b", text) is not None


def filled(values: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value.strip() for name, value in values.items() if value and value.strip()}


def nearest_file() -> Path | None:
    # Notepad appends .txt unless it is told not to.
    found = [path for name in (".env", ".env.txt") if (path := find_dotenv(name, usecwd=True))]
    return max(map(Path, found), key=lambda path: len(path.parts), default=None)


def read_text(path: Path) -> str:
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise SettingsError(f"Cannot open {shown(path)}: {error.strerror}.") from None
    text = str(from_bytes(raw, threshold=1.0, cp_isolation=["utf_8", "utf_16", "latin_1"]).best())
    return text.replace("\0", "")  # PowerShell's >> appends UTF-16, even to a UTF-8 file


def shown(path: Path) -> str:
    """Relative to the working folder, since a full path would put a user's name in a notebook."""
    return os.path.relpath(path)
