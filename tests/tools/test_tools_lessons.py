"""Lessons 2 and 12, off their printed path."""

import asyncio
import json
import os
import re

import httpx2
import pytest
from azure.core.credentials import AccessToken
from lessons import cells
from openai import OpenAI
from support import ROOT

from ptclab import connect
from ptclab.connection.client import local_client
from ptclab.simulator import RealModel, Simulator


def python_cells(number, without_section=None):
    found, heading = [], None
    for cell in cells(number):
        if cell.cell_type == "markdown":
            heading = [heading, *re.findall(r"(?m)^## (.*)", cell.source)][-1]
        elif without_section and heading == without_section:
            continue
        elif program := re.match(r"(?s)%%program (\w+).*?\n(.*)", cell.source):
            found.append(f"{program[1]} = {program[2]!r}")
        elif not cell.source.startswith("%"):
            found.append(cell.source)
    return found


def execute(sources):
    namespace = {"__name__": "__main__"}
    for source in sources:
        exec(source, namespace)
    return namespace


def test_lesson_2_runs_without_its_section_on_the_checks():
    sources = python_cells("02", without_section="Checks in both directions")
    assert len(sources) < len(python_cells("02"))
    assert "can_supply" not in execute(sources)


def test_going_back_to_a_cell_of_lesson_2_undoes_nothing():
    sources = python_cells("02")
    namespace = execute([*sources, *reversed(sources[1:])])
    assert namespace["get_inventory"].definition() == namespace["definition"]


def message(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "role": "assistant", "status": "completed", "content": content}


def calls(name, **arguments):
    return {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}


WEAK_TURNS = {
    "no call": message("About a dozen."),
    "bad arguments": calls("get_inventory", item=1),
    "an invented SKU": calls("run_javascript", code="await tools.get_inventory({sku: 'mug'})"),
    "a failing program": calls("run_javascript", code="nonsense("),
}


@pytest.mark.parametrize(
    ("number", "turn"),
    [
        *(("02", turn) for turn in WEAK_TURNS),
        pytest.param("12", "an invented SKU", marks=pytest.mark.slow),
    ],
)
def test_a_weak_model_ends_no_cell_in_an_error(number, turn, monkeypatch, capsys):
    def answer(request):
        unique = len(json.loads(request.content)["input"])
        item = WEAK_TURNS[turn] | {"id": f"item_{unique}", "call_id": f"call_{unique}"}
        return httpx2.Response(200, json={"id": "resp", "status": "completed", "output": [item]})

    http = httpx2.Client(transport=httpx2.MockTransport(answer))
    upstream = OpenAI(base_url="http://127.0.0.1/v1/", api_key="unused", http_client=http)
    client = local_client(Simulator(RealModel(upstream, "weak")))
    monkeypatch.setattr("ptclab.connect", lambda: (client, "weak"))
    monkeypatch.chdir(ROOT / "notebooks")
    execute(python_cells(number, without_section="Exercises"))
    assert re.search("this time|not answered yet|run stopped", capsys.readouterr().out)


def test_lesson_12s_async_client_signs_in_with_entra_id(azure):
    class Credential:
        def get_token(self, *scopes, **_):
            return AccessToken("a-made-up-token", 2**40)

    seen = azure()
    setup, builder = python_cells("12")[:2]
    namespace = execute([setup, builder])
    namespace["DefaultAzureCredential"] = Credential

    async def ask():
        async with namespace["async_azure_client"](os.environ["AZURE_OPENAI_ENDPOINT"]) as client:
            await client.responses.create(model="my-deployment", input="What is a SKU?")

    asyncio.run(ask())
    assert seen[-1]["authorization"] == "Bearer a-made-up-token"


@pytest.mark.slow
def test_a_service_error_ends_no_cell_of_lesson_12_in_a_traceback(monkeypatch, capsys):
    failing = connect(offline=True, faults=["server_error"])
    monkeypatch.setattr("ptclab.connect", lambda: failing)
    monkeypatch.chdir(ROOT / "notebooks")
    execute(python_cells("12", without_section="Exercises"))
    assert len(re.findall("run stopped.*500", capsys.readouterr().out)) == 4
