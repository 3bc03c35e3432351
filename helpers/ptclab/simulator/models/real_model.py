"""A real model's turn: send the request to its endpoint, and read what it did, however badly."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import httpx2
import jsonschema_rs
import pydantic_core
from openai import APIConnectionError, APIStatusError, APITimeoutError, OpenAI, RequestOptions

from ...common import BILLED_HEADER, Item, certificate_advice, send_with_extras, without_secrets
from .conversation import Conversation, ServiceError, is_json, text_of
from .plans import Action, FunctionCall, Program, Reasoning, Reply, Say, Search
from .real_request import BY_THE_RUNTIME, NOT_ENCRYPTED, UpstreamRequest, text_message
from .schemas import schema_of, validator_for
from .tokens import count

FORMAT_IN_WORDS = (
    "Call tools first for any data that you need. "
    "Then make your final answer one JSON value, and nothing else, that fits this schema:\n{schema}"
)
ONCE_MORE = "If that is your answer, give it again as JSON that fits the schema."
CUT_OFF = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)


class RealModel:
    """The model called `name` at the Responses endpoint that `upstream` reaches.

    `format_allows_calls` says that the endpoint lets it call a tool under a `text.format`.
    """

    def __init__(self, upstream: OpenAI, name: str, *, format_allows_calls: bool = False) -> None:
        self.name, self.format_allows_calls = name, format_allows_calls
        self.respond = Endpoint(upstream).respond
        """Gets the endpoint's response to a request. Recording and replaying replace it."""

    def turn(self, conversation: Conversation) -> Reply:
        request = UpstreamRequest(conversation)
        body = request.body()
        may_call_or_answer = "tools" in body and not request.forces_program
        if conversation.wants_json and may_call_or_answer and not self.format_allows_calls:
            return self._structured_turn(request)
        return self._ask(request, body)

    def _ask(self, request: UpstreamRequest, body: Item) -> Reply:
        timeout = request.conversation.timeout
        response = self.respond(body | {"model": self.name}, request.extras(), timeout)
        try:
            return _read_reply(response, request)
        except (AttributeError, KeyError, TypeError):
            message = "The model's reply holds an item that is not from the Responses API."
            raise bad_gateway(message) from None

    def _structured_turn(self, request: UpstreamRequest) -> Reply:
        """Ask for the format in words, and send it only if the model answers in another form.

        Ollama and llama.cpp hold every token of a turn to a format, and a call does not fit one.
        """
        schema = schema_of(request.conversation.answer_format)
        validator = validator_for(schema)
        body = request.body(FORMAT_IN_WORDS.format(schema=json.dumps(schema, ensure_ascii=False)))
        first = self._ask(request, body | {"text": body["text"] | {"format": {"type": "text"}}})
        said = [action for action, _ in first.actions if isinstance(action, Say)]
        has_called = any(_is_call(action) for action, _ in first.actions)
        if first.ending or has_called or any(message.refusal for message in said):
            return first
        if answer := _fitting(said[-1].text, validator):
            *earlier, (_, item) = first.actions
            return replace(first, actions=[*earlier, (Say(answer), item)])

        draft = [text_message("assistant", each.text) for each in said if each.text]
        # Without a message after the model's own, these servers would go on writing that one.
        history = [*body["input"], *draft, text_message("user", ONCE_MORE)]
        with after_a_billed_request():
            second = self._ask(request, body | {"input": history})
        usage = summed(first.usage, second.usage)
        return replace(second, usage=usage, ending=second.ending | {"extra_turns": 1})


def _fitting(answer: str, validator: jsonschema_rs.Validator) -> str | None:
    """The answer less any Markdown fence, if it is JSON that fits the schema."""
    fenced = _FENCED.fullmatch(answer.strip())
    text = (fenced[1] if fenced else answer).strip()
    try:
        return text if is_json(text) and validator.is_valid(json.loads(text)) else None
    except ValueError:  # such as half of a surrogate pair
        return None


def _read_reply(response: Item, request: UpstreamRequest) -> Reply:
    options = request.conversation.body
    usage = response["usage"] if isinstance(response.get("usage"), dict) else {}
    ending = _ending(response, usage, options.get("max_output_tokens"))
    output = response.get("output") or []
    if ending:  # a call that was cut off must not run
        output = [item for item in output if item["type"] != "function_call"]
    # An endpoint that obeys tool_choice has made the call, and its message is not a second one.
    called = any(item["type"] == "function_call" for item in output)
    message_is_program = request.forces_program and not ending and not called

    read: list[tuple[Action, Item]] = []
    for item in output:
        if action := _action(item, request, message_is_program):
            read.append((action, item))
            if _is_call(action) and options.get("parallel_tool_calls") is False:
                break  # some endpoints ignore the option
    while read and isinstance(read[-1][0], Reasoning):  # no endpoint takes it back on its own
        read.pop()
    if any(_is_call(action) for action, _ in read):
        read = [(_as_commentary(action), item) for action, item in read]
    if not read and not ending:
        # An empty turn is no answer, but it was a turn, and the client must be able to count it.
        read = [(Say("", "commentary"), {})]
    return Reply(read, usage, ending)


def _ending(response: Item, usage: Item, cap: int | None) -> Item:
    if response.get("status") not in (None, "completed"):
        return {name: response.get(name) for name in ("status", "error", "incomplete_details")}
    # Ollama and llama-server call a turn completed even where the cap ended it.
    return CUT_OFF if cap and (usage.get("output_tokens") or 0) >= cap else {}


def _is_call(action: Action) -> bool:
    return not isinstance(action, Say | Reasoning)


def _as_commentary(action: Action) -> Action:
    return replace(action, phase="commentary") if isinstance(action, Say) else action


def _action(item: Item, request: UpstreamRequest, message_is_program: bool) -> Action | None:
    match item["type"]:
        case "reasoning":
            fields = {name: value for name, value in item.items() if name != "id" and value}
            return Reasoning({"summary": [], "encrypted_content": NOT_ENCRYPTED} | fields)
        case "message":
            return _words(item, message_is_program)
        case "function_call":
            arguments = item.get("arguments") or "{}"
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            return _call(str(item["name"]), text, request)
    return None


def _words(message: Item, is_program: bool) -> Action | None:
    content = message.get("content") or ""
    if not (text := text_of(content)).strip():
        return None
    refusal = isinstance(content, list) and any(part.get("refusal") for part in content)
    commentary = message.get("phase") == "commentary"
    if is_program and not (refusal or commentary):
        return _program(text)
    return Say(text, "commentary" if commentary else "final_answer", refusal)


def _call(name: str, arguments: str, request: UpstreamRequest) -> Action | None:
    if name in request.direct:
        return FunctionCall(name, arguments)
    if name == request.run_javascript and request.conversation.offers_programs:
        return _program(arguments)
    if name == request.load_tools and request.conversation.offers("tool_search"):
        names = _field(arguments, "names")
        return Search(*map(str, names if isinstance(names, list) else [names]))
    if name in request.deferred or name in request.conversation.namespaces:
        return Search(name)
    if request.conversation.offers_programs:
        # The client may not be given this call. As a program it either runs, where the tool
        # allows that, or fails with the reason, which the model then reads.
        parsed = f"JSON.parse({json.dumps(arguments)})"
        return Program(f"{BY_THE_RUNTIME}text(await tools[{json.dumps(name)}]({parsed}));")
    # An invented name is the client's to refuse, but it would run a tool that it knows.
    return None if name in request.conversation.functions else FunctionCall(name, arguments)


def _program(arguments: str) -> Program:
    code = _field(arguments, "code")
    if isinstance(code, str):
        return Program(code)
    problem = f'Expected JSON of the form {{"code": "..."}}, but got: {arguments}'
    return Program(f"{BY_THE_RUNTIME}throw new SyntaxError({json.dumps(problem)});")


def _field(arguments: str, name: str) -> Any:
    try:
        parsed = json.loads(arguments, strict=False)  # small models leave line breaks unescaped
        json.dumps(parsed, ensure_ascii=False).encode()  # half an emoji could not be replayed
    except (ValueError, RecursionError):
        return None
    return parsed.get(name) if isinstance(parsed, dict) else None


MAX_QUOTED_CHARACTERS = 500
SMALLEST_CONTEXT = 500  # in tokens; no shorter prompt is cut
MOST_FOR_A_GREETING = 100  # in tokens, with whatever a chat template puts around it
TRUNCATED = (
    "The server cut the prompt to fit the model's context, so the model read only {tokens:,} "
    "tokens of it. Give it a longer context. For Ollama, start the server with a larger "
    "OLLAMA_CONTEXT_LENGTH, or raise num_ctx in the model's Modelfile."
)

_RETRY_HEADERS = ("retry-after", "x-should-retry", "x-ratelimit-", BILLED_HEADER)  # prefixes
_TEXT_FIELDS = ("instructions", "description", "content", "arguments", "output")


class Endpoint:
    def __init__(self, client: OpenAI) -> None:
        self._client = client
        self._host = client.base_url.netloc.decode()
        self._counts_whole_prompt = True
        self._least_share = 0.97
        """Of our own count of tokens. Few tokenizers need fewer than ours, so less is suspect."""
        self._previous: tuple[list[Item], int] = ([], 0)
        """The input of the latest request, and the tokens that were reported for it."""

    def respond(self, body: Item, extras: Item, timeout: float | None) -> Item:
        response = self._post(body, extras, timeout)
        read = _input_tokens(response)
        text = _text_tokens([body, *body["input"], *body.get("tools", [])])
        can_tell = read and text > SMALLEST_CONTEXT and self._counts_whole_prompt
        is_low = read < max(self._least_share * text, self._least_after_growth(body["input"]))
        if can_tell and (is_low or read % 512 == 0) and body.get("truncation") != "auto":
            # A server that cuts drops the oldest messages, so older ones would not be counted.
            with after_a_billed_request():
                probe = self._post(_with_an_older_exchange(body), extras, timeout)
            growth = _input_tokens(probe) - read
            if not growth:
                with after_a_billed_request(2):
                    raise ServiceError(TRUNCATED.format(tokens=read), "input", "prompt_truncated")
            # Some endpoints leave out what was cached, and the greeting changes how much that is.
            self._counts_whole_prompt = 0 < growth < MOST_FOR_A_GREETING
            if is_low:  # a false alarm, so expect less from this endpoint
                self._least_share = 0.8 * min(self._least_share, read / text)
            response["usage"] = summed(response["usage"], probe.get("usage"))
        self._previous = (body["input"], read)
        return response

    def _least_after_growth(self, items: list[Item]) -> float:
        """The lowest count to expect if these items continue the latest request's, or else 0."""
        earlier, read_earlier = self._previous
        added = items[len(earlier) :] if items[: len(earlier)] == earlier else []
        has_reasoned = any(item["type"] == "reasoning" for item in earlier)
        if has_reasoned and any(item.get("role") == "user" for item in added):
            return 0  # a new question makes an endpoint forget its reasoning, as it should
        return read_earlier + self._least_share * _text_tokens(added) if added else 0

    def _post(self, body: Item, extras: Item, timeout: float | None) -> Item:
        client = self._client
        # The client's own retries come through here again, so one more layer would multiply them.
        options: RequestOptions = {"max_retries": 0, "timeout": timeout or client.timeout}

        def post(body: Item) -> httpx2.Response:
            return client.post("/responses", body=body, cast_to=httpx2.Response, options=options)

        def send(body: Item) -> httpx2.Response:
            try:
                return post(body)
            except APIStatusError as error:
                # Reasoning that is not encrypted may have to be looked up, and none was stored.
                reasoning = [item for item in body["input"] if item["type"] == "reasoning"]
                is_encrypted = all(item.get("encrypted_content") for item in reasoning)
                if is_encrypted or error.status_code not in (400, 404):
                    raise
            return post(body | {"input": _without_reasoning(body["input"])})

        try:
            reply = _json_object(send_with_extras(send, client, body, extras).text)
        except APIStatusError as error:
            raise self._passed_on(error.response) from None
        except APITimeoutError:
            raise bad_gateway(f"The model at {self._host} did not answer in time.", 504) from None
        except APIConnectionError as error:
            message = f"No reply from the model at {self._host}: {error.__cause__ or error}"
            advice = certificate_advice(error)
            raise bad_gateway(self._blanked(message) + advice, retry=not advice) from None
        except Exception as error:  # from the client's token provider, before anything was sent
            raise ServiceError(f"Signing in to {self._host} failed: {error}", status=401) from None

        if not (isinstance(reply.get("output"), list) or reply.get("status")):
            raise bad_gateway(f"The reply from {self._host} is not from the Responses API.")
        if reply.get("error"):
            reply["error"] = json.loads(self._blanked(json.dumps(reply["error"])))
        return reply

    def _passed_on(self, response: httpx2.Response) -> ServiceError:
        parsed = _json_object(response.text)
        # Writing the JSON again spells the key in one known way, however the endpoint escaped it.
        text = self._blanked(json.dumps(parsed, ensure_ascii=False) if parsed else response.text)
        body = _json_object(text)
        reason = body.get("error") or body
        words = reason if isinstance(reason, str) else text[:MAX_QUOTED_CHARACTERS]
        error = ServiceError(words or response.reason_phrase, status=response.status_code)
        if reason and isinstance(reason, dict):
            error.body = {"message": words} | reason  # clients show the message, if nothing else
        error.headers = {
            name: self._blanked(value)
            for name, value in response.headers.items()
            if name.startswith(_RETRY_HEADERS)
        }
        return error

    def _blanked(self, text: str) -> str:
        return without_secrets(text, [self._client.api_key])  # also holds the latest access token


@contextmanager
def after_a_billed_request(requests: int = 1) -> Iterator[None]:
    """An error has no `usage`, so one that follows the model's work says so in a header."""
    try:
        yield
    except ServiceError as error:
        error.headers[BILLED_HEADER] = str(int(error.headers.get(BILLED_HEADER, 0)) + requests)
        raise


def bad_gateway(message: str, status: int = 502, *, retry: bool = False) -> ServiceError:
    error = ServiceError(message, code="upstream_error", status=status, kind="server_error")
    if not retry:  # the request may have been billed, and would only fail in the same way
        error.headers = {"x-should-retry": "false"}
    return error


def summed(first: Any, second: Any) -> Any:
    """Add up the `usage` of two requests, with its details."""
    if isinstance(first, dict) and isinstance(second, dict):
        return {name: summed(first.get(name), second.get(name)) for name in first | second}
    if isinstance(first, int | float) and isinstance(second, int | float):
        return first + second
    return first or second


def _input_tokens(response: Item) -> int:
    match response:
        case {"usage": {"input_tokens": int(tokens)}}:
            return tokens
    return 0


def _text_tokens(parts: list[Item]) -> int:
    shown = [part for part in parts if part.get("type") != "reasoning"]
    return sum(count(text_of(part.get(field) or "")) for part in shown for field in _TEXT_FIELDS)


def _with_an_older_exchange(body: Item) -> Item:
    items = list(body["input"])
    start = 1 if items[0].get("role") in ("system", "developer") else 0
    items[start:start] = [text_message("user", "Hello."), text_message("assistant", "Hello.")]
    return body | {"input": items, "max_output_tokens": 16}


def _without_reasoning(items: list[Item]) -> list[Item]:
    """The ids go too, since an endpoint asks for the reasoning that came before an id it knows."""
    others = [item for item in items if item["type"] != "reasoning"]
    return [{name: value for name, value in item.items() if name != "id"} for item in others]


def _json_object(text: str) -> Item:
    """The object that `text` holds, or an empty one."""
    try:
        value = pydantic_core.from_json(text, allow_inf_nan=False)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
