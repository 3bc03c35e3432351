"""Loopback stand-ins for an endpoint and for a sign-in. The root conftest.py loads the fixtures."""

import json
import threading
import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest
from werkzeug import Request, Response
from werkzeug.serving import make_server

PROGRAM = """
const stock = await tools.get_inventory({sku: "sku_123"}), wanted = await tools.get_demand({sku: "sku_123"});
text(stock.available_units - wanted.requested_units);
"""


def reply(body, status=200, **headers):
    return Response(json.dumps(body), status, headers, "application/json")


def failure(status, code=None, message="It failed.", **headers):
    return reply({"error": {"code": code, "message": message}}, status, **headers)


def model(code=PROGRAM, answer="{printed} units are left."):
    """A Responses endpoint without programs. Offered `run_javascript`, it calls that once."""

    def respond(request):
        body = request.json
        history = body["input"] if isinstance(body["input"], list) else []
        printed = [item["output"] for item in history if item.get("type") == "function_call_output"]
        offered = [tool.get("name") for tool in body.get("tools", [])]
        if code and "run_javascript" in offered and not printed:
            arguments = json.dumps({"code": code})
            item = {
                "type": "function_call",
                "call_id": "c",
                "name": "run_javascript",
                "arguments": arguments,
            }
        else:
            text = answer.format(printed=printed[-1] if printed else "No")
            item = {
                "type": "message",
                "role": "assistant",
                "content": [{"type": "output_text", "text": text}],
            }
        return reply({"status": "completed", "output": [item]})

    return respond


@contextmanager
def serving(respond, ssl_context=None):
    """Yield a server's `url`, and the requests that it has `seen`."""
    seen = []

    @Request.application
    def application(request):
        request.get_data()
        seen.append(request)
        return respond(request)

    server = make_server("127.0.0.1", 0, application, threaded=True, ssl_context=ssl_context)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        origin = "https://localhost" if ssl_context else "http://127.0.0.1"
        yield SimpleNamespace(url=f"{origin}:{server.port}", seen=seen)
    finally:
        server.shutdown()


@pytest.fixture
def serve():
    with ExitStack() as servers:
        yield lambda *arguments: servers.enter_context(serving(*arguments))


@pytest.fixture
def endpoint(unset, serve, monkeypatch):
    """Start a server, point the settings of one kind at it, and return the requests that it gets."""
    from ptclab.connection.settings import AZURE, OTHER

    def start(respond, *, azure=False, key="a-made-up-key", path="", runtime="", tls=None):
        server, names = serve(respond, tls), AZURE if azure else OTHER
        monkeypatch.setenv(names.url, server.url + (path or "/v1"))
        monkeypatch.setenv(names.model, "my-model")
        monkeypatch.setenv(names.key, key)
        monkeypatch.setenv("PTCLAB_RUNTIME", runtime)
        return server.seen

    return start


class ShortLivedCredential:
    def __init__(self):
        self.scopes = []

    def get_token(self, *scopes, **_):
        self.scopes += scopes
        return SimpleNamespace(
            token=f"token-number-{len(self.scopes)}", expires_on=int(time.time()) + 1
        )
