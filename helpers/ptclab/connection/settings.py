"""Decide from the variables which endpoint is meant, and say what was chosen and why."""

import re
from dataclasses import dataclass, field, replace
from ipaddress import ip_address
from urllib.parse import SplitResult, urlsplit

from .variables import (
    ALL_NAMES,
    AZURE,
    EXAMPLE_URLS,
    OFFLINE,
    OTHER,
    RUNTIME,
    MissingSettings,
    Names,
    SettingsError,
    Variables,
    intended_name,
    read_variables,
)

LOOKS_LIKE_A_KEY = re.compile(
    r"""([a-z]+[-_])*[A-Za-z0-9+=]{32,}              # Azure's, or the like after a vendor's prefix
      | (sk-|nvapi-|AIza)[\w-]{16,}                  # vendors whose keys hold hyphens
      | [0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}    # a UUID
      | eyJ[\w-]+\.[\w-]+\.[\w-]+                    # a JSON Web Token, as Entra ID issues
    """,
    re.VERBOSE,
)
# Visible ASCII, without the quotes and brackets that get pasted along with a value.
_PLAIN_VALUE = re.compile(r"""(?:(?!["'<>])[!-~])*""")


@dataclass(frozen=True)
class Settings:
    base_url: str
    model: str
    key: str | None = field(repr=False)
    azure: bool = True
    local_runtime: bool = False

    @property
    def names(self) -> Names:
        return AZURE if self.azure else OTHER

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).netloc

    @property
    def on_this_machine(self) -> bool:
        return is_loopback(urlsplit(self.base_url).hostname or "")

    @property
    def is_project(self) -> bool:
        return "/api/projects/" in self.base_url

    @property
    def uses_entra(self) -> bool:
        return self.azure and not self.key

    @property
    def may_be_billed(self) -> bool:
        # A server on loopback that wants a credential may be a tunnel to one that charges.
        return bool(self.key) or self.uses_entra or not self.on_this_machine

    @property
    def format_allows_calls(self) -> bool:
        """Whether the endpoint is known to let a model call tools under a `text.format`."""
        return self.azure or self.host.endswith("api.openai.com")

    @property
    def scope(self) -> str:
        """What an Entra ID token for this endpoint must be issued for."""
        sovereign = re.search(r"\.azure(?:-api)?\.(us|cn)$", urlsplit(self.base_url).hostname or "")
        service = "ai" if self.is_project else "cognitiveservices"
        return f"https://{service}.azure.{sovereign[1] if sovereign else 'com'}/.default"


def settings_from(variables: Variables) -> Settings | None:
    """Return the settings of a real endpoint, or None where the simulator is to be used."""
    names = None if variables.offline else _chosen_names(variables)
    if names is None:
        return None
    _require_url_and_model(variables, names)
    _refuse_conflicts(variables, names)
    url, model, key = map(variables.get, names)
    refuse_bad_values(model, key, names)
    runtime = variables.get(RUNTIME).lower() or default_runtime(names)
    if runtime not in ("service", "local"):
        raise SettingsError(f"{RUNTIME} in {variables.place(RUNTIME)} must be service or local.")
    return Settings(base_url(url, names), model, key or None, names is AZURE, runtime == "local")


def default_runtime(names: Names) -> str:
    return "service" if names is AZURE else "local"


def base_url(address: str, names: Names) -> str:
    return azure_url(address) if names is AZURE else other_url(address)


def _chosen_names(variables: Variables) -> Names | None:
    for_azure = [name for name in AZURE if variables.get(name)]
    for_other = [name for name in OTHER if variables.get(name)]
    if for_azure and for_other:
        raise SettingsError(
            f"Two endpoints are set up: Azure ({_located(variables, for_azure)}) and another "
            f"({_located(variables, for_other)}). Remove the settings of one of them."
        )
    if for_azure:
        return AZURE
    return OTHER if for_other else None


def _require_url_and_model(variables: Variables, names: Names) -> None:
    if missing := [name for name in (names.url, names.model) if not variables.get(name)]:
        present = [name for name in names if variables.get(name)]
        raise MissingSettings(
            f"{'Azure' if names is AZURE else 'The endpoint'} is half set up: set "
            f"{' and '.join(missing)} in .env or the environment, or set {OFFLINE}=1 to use the "
            f"simulator. Found only {_located(variables, present)}."
        )


def _refuse_conflicts(variables: Variables, names: Names) -> None:
    """A key goes only to the endpoint that is written beside it."""
    environment, saved = variables.environment, variables.saved
    for name in (names.url, names.key):
        values = {place[name] for place in (environment, saved) if name in place}
        if name == names.url:
            values = {base_url(value, names) for value in values}
        if len(values) > 1:
            raise SettingsError(
                f"{name} has one value in the environment and another in {variables.file}. "
                "Remove the one that you do not mean. If that is the environment's, unset it in "
                "the terminal, and start JupyterLab or your script again from there."
            )
    if names.key in saved and names.url not in saved:
        raise SettingsError(
            f"{names.key} is in {variables.file}, but {names.url} is only in the environment. "
            f"A saved key goes only to the endpoint written beside it: add {names.url} to the file."
        )


def refuse_bad_values(model: str, key: str, names: Names) -> None:
    # The model's name is printed and so gets saved in notebooks. It must not be a key.
    if LOOKS_LIKE_A_KEY.fullmatch(model) or key.lower().startswith("gpt-"):
        raise SettingsError(
            f"{names.model} and {names.key} seem to be swapped. "
            "The first must hold a name, and only the second a key."
        )
    # The HTTP library would quote a malformed key in its own error.
    for name, value in {names.model: model, names.key: key}.items():
        if not _PLAIN_VALUE.fullmatch(value):
            raise SettingsError(
                f"{name} holds a space, a quotation mark or another character that cannot be "
                "part of it. Copy it again."
            )


def _located(variables: Variables, names: list[str]) -> str:
    return ", ".join(f"{name} in {variables.place(name)}" for name in names)


# The end of a path that names an API or an operation, in any of the forms that the portals show.
_API_PATH = re.compile(
    r"(/openai|/models)?(/v1|/deployments/[^/]+)?"
    r"(/responses|/chat/completions|/completions|/embeddings|/models)?/*$",
    re.IGNORECASE,
)
# A dotted name, an IPv6 address, or one word that is too short to be a key pasted by mistake.
_HOST = re.compile(r"[\w-]+(\.[\w-]+)+|[0-9a-f:]*:[0-9a-f]+|[\w-]{1,31}", re.ASCII)


def azure_url(endpoint: str) -> str:
    """Reduce any form of an endpoint to the `/openai/v1/` URL, keeping a path before it."""
    # A bare host is accepted, but a single word is more likely a key than a host.
    if "://" not in endpoint and re.search(r"[.:]", endpoint):
        endpoint = f"https://{endpoint}"
    url = _checked(endpoint, AZURE)
    project = re.match(r".*?/api/projects/[^/]+", url.path)
    prefix = project[0] if project else _API_PATH.sub("", url.path)
    return f"{url.scheme}://{url.netloc.lower()}{prefix}/openai/v1/"


def other_url(address: str) -> str:
    """Keep the URL of any other endpoint as it was given."""
    url = _checked(address, OTHER)
    if url.query or url.fragment:
        raise SettingsError(f"{OTHER.url} must hold no ? or # part. A key goes in {OTHER.key}.")
    return f"{url.scheme}://{url.netloc.lower()}{url.path.rstrip('/')}/"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _checked(address: str, names: Names) -> SplitResult:
    try:
        url = urlsplit(address)
        _ = url.port  # reading it is what checks it
    except ValueError:
        raise SettingsError(f"{names.url} is not a URL: its host or port is malformed.") from None
    host = url.hostname or ""
    has_host = _HOST.fullmatch(host)
    plain_text = address.isprintable() and not re.search(r"""[\s"'<>{}]""", address)
    if url.scheme not in ("http", "https") or not has_host or not plain_text:
        raise SettingsError(f"{names.url} must be a URL like {EXAMPLE_URLS[names]}")
    if "@" in url.netloc:
        raise SettingsError(
            f"{names.url} must hold no user or password. A key goes in {names.key}."
        )
    if url.scheme == "http" and not is_loopback(host):
        raise SettingsError(
            f"{names.url} must use https, because others on the network can read plain http. "
            "For a server on this machine, write localhost as the host."
        )
    return url


def choose(*, local_runtime: bool = False) -> tuple[Settings | None, str]:
    """Return the settings, or None for the simulator, and a banner that explains the choice.

    `local_runtime` runs programs on this machine, whatever the settings say.
    """
    variables = read_variables()
    try:
        settings = settings_from(variables)
    except SettingsError as error:
        raise type(error)("\n".join([str(error), *_ignored(None, variables)])) from None
    if settings and local_runtime:
        settings = replace(settings, local_runtime=True)
    lines = _real_model(settings, variables) if settings else _scripted_model(variables)
    return settings, "\n".join([*lines, *_ignored(settings, variables)])


def _ignored(settings: Settings | None, variables: Variables) -> list[str]:
    """A note for each variable that looks as if it should count, and does not."""
    if variables.offline:
        return []
    relevant = (*settings.names, RUNTIME, OFFLINE) if settings else ALL_NAMES
    notes = []
    for name in sorted({*variables.environment, *variables.saved}):
        intended = intended_name(name)
        if intended and intended in relevant and not variables.get(intended):
            place = variables.place(name)
            notes.append(f"Note: {name} in {place} is not read. To use it, call it {intended}.")
    if not any(map(variables.get, (*AZURE, *OTHER))):
        if variables.get(RUNTIME):
            notes.append(f"Note: {RUNTIME} has no effect until a real model is set up.")
        if variables.get("OPENAI_API_KEY"):
            notes.append(
                "Note: OPENAI_API_KEY is not used, so that nothing is spent unasked. To use "
                f"OpenAI, set {OTHER.url}=https://api.openai.com/v1, {OTHER.model} to a model's "
                f"name and {OTHER.key} to your key."
            )
    return notes


def _scripted_model(variables: Variables) -> list[str]:
    if variables.offline:
        reason = f"{OFFLINE} is set in {variables.place(OFFLINE)}"
    else:
        reason = "no model is set up in .env or the environment"
    return [
        f"Using the local simulator, because {reason}.",
        "The model is scripted. Programs really run, on this machine. Nothing is billed.",
    ]


def _real_model(settings: Settings, variables: Variables) -> list[str]:
    kind = "Azure deployment" if settings.azure else "model"
    where = "on this machine (the local runtime)" if settings.local_runtime else "at the service"
    if not settings.may_be_billed:
        cost = "The endpoint is on this machine and gets no key, so requests count as free."
    else:
        cost = "Requests are billed." if settings.azure else "Requests may be billed."
    return [
        f"Using the {kind} {settings.model!r} at {settings.host}, with {_credential(settings)}.",
        f"Programs run {where}. {cost}",
        f"The settings come from {_sources(settings, variables)}.",
    ]


def _credential(settings: Settings) -> str:
    if settings.uses_entra:
        return "your Entra ID sign-in"
    return "a key" if settings.key else "no key"


def _sources(settings: Settings, variables: Variables) -> str:
    by_place: dict[str, list[str]] = {}
    for name in filter(variables.get, (*settings.names, RUNTIME)):
        by_place.setdefault(variables.place(name), []).append(name)
    if len(by_place) == 1:
        return next(iter(by_place))
    return " and ".join(f"{place} ({', '.join(names)})" for place, names in by_place.items())
