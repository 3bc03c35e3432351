"""Async code in a notebook: a client for wherever `connect()` connected, and a way to wait."""

import asyncio
import json

import httpx2
from openai import APIStatusError, AsyncOpenAI, OpenAI

from ..tools.event_loop import wait_for

__all__ = ["async_client", "wait_for"]


def async_client(client: OpenAI) -> AsyncOpenAI:
    """Return an `AsyncOpenAI` whose requests `client` sends, each on a thread.

    So the host, the credential and the rules for both stay those of `client`. It serves
    `responses.create`, and a stream arrives all at once.
    """
    http = httpx2.AsyncClient(transport=_Through(client), trust_env=False)
    return AsyncOpenAI(base_url="http://127.0.0.1/", api_key="unused", http_client=http)


class _Through(httpx2.AsyncBaseTransport):
    def __init__(self, client: OpenAI) -> None:
        self._client = client.with_options(max_retries=0)  # the async client retries

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        body = json.loads(await request.aread())
        try:
            reply = await asyncio.to_thread(
                self._client.post, request.url.path, body=body, cast_to=httpx2.Response
            )
        except APIStatusError as error:
            reply = error.response
        headers = reply.headers.copy()
        headers.pop("content-encoding", None)  # the content has been decoded
        return httpx2.Response(reply.status_code, headers=headers, content=reply.content)
