"""The steps of the check, in order. The first problem ends it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import openai
from openai import OpenAI

from ..connect import connect
from ..connection.client import client_for, endpoint_client
from ..connection.settings import Settings, choose
from ..connection.variables import (
    AZURE,
    OFFLINE,
    OTHER,
    MissingSettings,
    SettingsError,
    read_variables,
)
from ..loop.retries import describe
from ..loop.run import run
from ..loop.trace import Run, RunError
from ..tools.record import AnyTool
from ..tools.toolset import definitions
from .findings import (
    TRANSIENT_CAUSES,
    Finding,
    Problem,
    Report,
    cause_of,
    require_a_working_program,
    require_the_right_answer,
)

if TYPE_CHECKING:
    from azure.core.credentials import TokenCredential

# Any other endpoint may be a model on a laptop, which has to load and then writes slowly.
AZURE_TIMEOUT = openai.Timeout(120, connect=10)
OTHER_TIMEOUT = openai.Timeout(600, connect=10)

_GREETING = "Reply with OK."
_QUESTION = "Compare inventory with demand for sku_123."
_INSTRUCTIONS = "Answer in one sentence, saying how many units are left once demand is met."


def check(
    *,
    azure: bool = False,
    credential: TokenCredential | None = None,
    on_line: Callable[[str], object] | None = None,
) -> Report:
    """Check the configured model or, with none and `azure` off, the installation.

    `on_line` gets each line of the report as soon as it is known.
    """
    log, settings = _Log(on_line), None
    try:
        settings = _read_settings(log, azure)
        _require_a_recent_sdk(log)
        verdict = _Probes(settings, credential, log).run_all()
    except Problem as problem:
        finding, detail = problem.finding, str(problem)
    except SettingsError as error:
        missing = isinstance(error, MissingSettings)
        finding = Finding.SETTINGS_MISSING if missing else Finding.SETTINGS_UNUSABLE
        detail = str(error)
    else:
        finding, detail = Finding.WORKING, f"All working. {verdict}"

    if finding is Finding.WORKING:
        log.say(detail)
    else:
        log.say(f"FAIL  {finding.title}: {detail}")
        log.say(f"Fix:  {finding.fix(settings)}")
    return Report(finding, tuple(log.passed), detail, "\n".join(log.lines))


class _Log:
    def __init__(self, on_line: Callable[[str], object] | None) -> None:
        self.lines: list[str] = []
        self.passed: list[str] = []
        self._on_line = on_line

    def say(self, line: str) -> None:
        self.lines.append(line)
        if self._on_line:
            self._on_line(line)

    def ok(self, step: str) -> None:
        self.passed.append(step)
        self.say(f"ok    {step}")


def _read_settings(log: _Log, must_be_azure: bool) -> Settings | None:
    settings, banner = choose()
    log.say(banner)
    if must_be_azure and not (settings and settings.azure):
        variables = read_variables()
        if variables.offline:
            raise MissingSettings(
                f"To reach Azure, remove {OFFLINE} from {variables.place(OFFLINE)}."
            )
        instead = f" {OTHER.url} is, so leave out --azure to check that." if settings else ""
        raise MissingSettings(f"{AZURE.url} and {AZURE.model} are not set.{instead}")
    return settings


def _require_a_recent_sdk(log: _Log) -> None:
    try:
        from openai.lib import rate_limit_retry_budget  # noqa: F401
        from openai.types.responses.response_output_item import Program  # noqa: F401
    except ImportError:
        detail = f"openai {openai.__version__} is older than this course needs."
        raise Problem(Finding.SDK_TOO_OLD, detail) from None
    log.ok("The openai package supports programs")


class _Probes:
    def __init__(
        self, settings: Settings | None, credential: TokenCredential | None, log: _Log
    ) -> None:
        from ..course.tools import get_demand, get_inventory

        self.settings, self.log = settings, log
        self.tools: list[AnyTool] = [get_inventory, get_demand]
        self.local_runtime = settings is not None and settings.local_runtime
        self.timeout = AZURE_TIMEOUT if settings and settings.azure else OTHER_TIMEOUT
        if settings is None:
            self.client, self.model = connect(offline=True)
            self.endpoint = self.client
        else:
            self.client, self.model = client_for(settings, credential), settings.model
            # The first step goes past the local runtime, to see the endpoint's own errors.
            self.endpoint = endpoint_client(settings, credential)

    def run_all(self) -> str:
        """Return a sentence that says what was tested."""
        self._endpoint_answers()
        self._tools_are_accepted()
        done = self._run_a_program()
        require_a_working_program(done)
        self.log.ok("A program paused for a tool and resumed")
        require_the_right_answer(done)
        self.log.ok("The answer is right")
        if self.local_runtime:  # the other steps would only ask our own runtime
            return "The model writes programs, and they run on this machine."
        self._note_the_output_schemas("simulator" if done.simulated else "service")
        deferred = definitions([tool.deferred() for tool in self.tools])
        self._ask(self.client, Finding.PROGRAMS_WITH_SEARCH_REFUSED, tools=deferred)
        self.log.ok("Programs and tool search are accepted together")
        if done.simulated:
            return "This was the simulator, so Azure itself is untested."
        return "The service runs programs."

    def _endpoint_answers(self) -> None:
        try:
            reply = self._ask(self.endpoint, Finding.OTHER_FAILURE)
            if not (isinstance(reply, dict) and "output" in reply):
                raise Problem(Finding.WRONG_PATH, "The reply is not from the Responses API.")
        except Problem as problem:
            if problem.finding is Finding.WRONG_PATH and self._has_chat_completions():
                detail = "The server answers Chat Completions, but not the Responses API."
                raise Problem(Finding.CHAT_COMPLETIONS_ONLY, detail) from None
            raise
        self.log.ok("The endpoint answers")

    def _has_chat_completions(self) -> bool:
        body = {"messages": [{"role": "user", "content": _GREETING}], "max_completion_tokens": 16}
        try:
            reply = self._post(self.endpoint, "/chat/completions", body)
        except openai.APIError:
            return False
        return isinstance(reply, dict) and "choices" in reply

    def _tools_are_accepted(self) -> None:
        refused = Finding.FUNCTIONS_REFUSED if self.local_runtime else Finding.PROGRAMS_REFUSED
        self._ask(self.client, refused, tools=definitions(self.tools))
        self.log.ok("A request that allows programs is accepted")

    def _run_a_program(self) -> Run:
        """Return the run, finished or not, unless a request of it failed."""
        statuses: list[int | None] = []
        client = self.client.with_options(on_call_finished=lambda e: statuses.append(e.status_code))
        # A small model seldom chooses a program unasked, and that is not what is being tested.
        options: dict[str, Any] = (
            {"tool_choice": {"type": "programmatic_tool_calling"}} if self.local_runtime else {}
        )
        try:
            return run(
                client,
                self.model,
                _QUESTION,
                self.tools,
                instructions=_INSTRUCTIONS,
                max_turns=4,
                max_calls=10,
                max_output_tokens=4000,
                timeout=self.timeout.read,
                on_wait=lambda wait: self.log.say(f"wait  {wait}"),
                **options,
            )
        except RunError as error:
            status = statuses[-1] if statuses else None
            none_cut_off = error.run.accepted == error.run.exchanges
            if status == 200 and none_cut_off:
                return error.run
            finding = TRANSIENT_CAUSES.get(status, Finding.OTHER_FAILURE)
            raise Problem(finding, str(error)) from None

    def _note_the_output_schemas(self, who: str) -> None:
        tools = definitions(self.tools)
        tools[0] = tools[0] | {"output_schema": {"type": "array", "items": {"type": "string"}}}
        subject = "an output_schema that is not an object"
        try:
            self._ask(self.client, Finding.PROGRAMS_REFUSED, tools=tools)
        except Problem as problem:
            if problem.finding is Finding.PROGRAMS_REFUSED:
                self.log.say(f"note  The {who} refuses {subject}. Have your tools return objects.")
            else:
                self.log.say(f"note  Could not tell whether the {who} accepts {subject}: {problem}")
        else:
            self.log.say(f"note  The {who} accepts {subject}, such as a list.")

    def _ask(self, client: OpenAI, if_refused: Finding, **fields: Any) -> Any:
        body = {"input": _GREETING, "store": False, "max_output_tokens": 16, **fields}
        try:
            return self._post(client, "/responses", body)
        except Exception as error:
            # azure-identity goes on to list every way of signing in that it tried.
            first_line = describe(error, client).split("\n")[0]
            raise Problem(cause_of(error, self.settings, if_refused), first_line) from None

    def _post(self, client: OpenAI, path: str, body: dict[str, Any]) -> Any:
        return client.post(
            path,
            body={"model": self.model, **body},
            cast_to=object,
            options={"max_retries": 1, "timeout": self.timeout},
        )
