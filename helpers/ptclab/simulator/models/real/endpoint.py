"""Send a request to a real model's endpoint, pass its errors on, and notice a cut prompt."""

import json
import re
from typing import Any

import httpx2
import pydantic_core
from openai import APIConnectionError, APIStatusError, APITimeoutError, OpenAI, RequestOptions

from ....common import Item, certificate_advice, send_with_extras, without_secrets
from ..conversation import ServiceError, text_of
from .request import text_message

MAX_QUOTED_CHARACTERS = 500
SMALLEST_CONTEXT = 500  # in tokens; no shorter prompt is cut
TRUNCATED = (
    "The server cut the prompt to fit the model's context, so the model read only {tokens:,} "
    "tokens of it. Give it a longer context. For Ollama, start the server with a larger "
    "OLLAMA_CONTEXT_LENGTH, or raise num_ctx in the model's Modelfile."
)

_RETRY_HEADERS = ("retry-after", "x-should-retry", "x-ratelimit-")  # each is a prefix
_TEXT_FIELDS = ("instructions", "description", "content", "arguments", "output")
# Tokenizers split text into words, groups of digits and runs of punctuation, and then further.
_AT_LEAST_A_TOKEN = re.compile(r"[^\w\s]?[^\W\d]{1,16}|\d{1,3}|[^\w\s]+")


class Endpoint:
    def __init__(self, client: OpenAI) -> None:
        self._client = client
        self._host = client.base_url.netloc.decode()
        self._counts_whole_prompt = True
        self._previous: tuple[list[Item], int] = ([], 0)
        """The input of the latest request, and the tokens that were reported for it."""

    def respond(self, body: Item, extras: Item, timeout: float | None) -> Item:
        response = self._post(body, extras, timeout)
        read = _input_tokens(response)
        least = _least_tokens([body, *body["input"], *body.get("tools", [])])
        can_tell = read and least > SMALLEST_CONTEXT and self._counts_whole_prompt
        is_suspect = read < least or self._looks_full(body["input"], read)
        if can_tell and is_suspect and body.get("truncation") != "auto":
            # A server that cuts drops the oldest messages, so older ones would not be counted.
            probe = self._post(_with_an_older_exchange(body), extras, timeout)
            if _input_tokens(probe) == read:
                raise ServiceError(TRUNCATED.format(tokens=read), "input", "prompt_truncated")
            self._counts_whole_prompt = read >= least  # some leave out what was cached
            response["usage"] = summed(response["usage"], probe.get("usage"))
        self._previous = (body["input"], read)
        return response

    def _looks_full(self, items: list[Item], read: int) -> bool:
        """Whether the count is as round as a context's length, or grew less than the history."""
        earlier, read_earlier = self._previous
        added = items[len(earlier) :] if items[: len(earlier)] == earlier else []
        has_reasoned = any(item["type"] == "reasoning" for item in earlier)
        if has_reasoned and any(item.get("role") == "user" for item in added):
            added = []  # a new question makes an endpoint forget its reasoning, as it should
        return read % 512 == 0 or (bool(added) and read < read_earlier + _least_tokens(added))

    def _post(self, body: Item, extras: Item, timeout: float | None) -> Item:
        client = self._client
        # The client's own retries come through here again, so one more layer would multiply them.
        options: RequestOptions = {"max_retries": 0, "timeout": timeout or client.timeout}

        def send(body: Item) -> httpx2.Response:
            return client.post("/responses", body=body, cast_to=httpx2.Response, options=options)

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


def _least_tokens(parts: list[Item]) -> int:
    """The fewest tokens that any model would make of the text in these parts of a request."""
    shown = [part for part in parts if part.get("type") != "reasoning"]
    texts = [text_of(part.get(field) or "") for part in shown for field in _TEXT_FIELDS]
    return len(_AT_LEAST_A_TOKEN.findall(" ".join(texts)))


def _with_an_older_exchange(body: Item) -> Item:
    items = list(body["input"])
    start = 1 if items[0].get("role") in ("system", "developer") else 0
    items[start:start] = [text_message("user", "Hello."), text_message("assistant", "Hello.")]
    return body | {"input": items, "max_output_tokens": 16}


def _json_object(text: str) -> Item:
    """The object that `text` holds, or an empty one."""
    try:
        value = pydantic_core.from_json(text, allow_inf_nan=False)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
