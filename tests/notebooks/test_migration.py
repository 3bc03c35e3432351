"""Lesson 14: the agent that it starts from, and the script that the reader leaves with."""

import ast
import subprocess
import sys

import pytest
from lessons import cells, run_cell
from mock_endpoint import reply
from openai import OpenAI
from serving import azure_environment, served
from support import ROOT

SCRIPT = ROOT / "notebooks" / "shop_agent.py"
CODE = [cell.source for cell in cells("14") if cell.cell_type == "code"]


class WithoutTypes(ast.NodeTransformer):
    def visit_arg(self, node):
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node):
        node.returns = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node):
        return ast.Assign([node.target], node.value, lineno=node.lineno)


def definitions(source):
    body = WithoutTypes().visit(ast.parse(source)).body
    named = [node for node in body if isinstance(node, ast.FunctionDef | ast.Assign)]
    return {getattr(n, "name", None) or ast.unparse(n.targets[0]): ast.unparse(n) for n in named}


def test_the_script_is_the_lessons_code_and_needs_no_ptclab():
    source = SCRIPT.read_text(encoding="utf-8")
    script, lesson = definitions(source), definitions("\n".join(CODE))
    assert script.keys() - lesson.keys() == {"Item"}
    assert [name for name in script.keys() & lesson.keys() if script[name] != lesson[name]] == []
    assert "ptclab" not in ast.unparse(ast.parse(source).body[1:])


def test_the_old_loop_leaves_the_stored_conversation(serve):
    names = {}
    run_cell("import json", names)
    for start in ("STOCK =", "def chat_tool(", "def chat(", "look_up ="):
        run_cell(next(source for source in CODE if source.startswith(start)), names)
    stored = names["STORED"]

    def complete(request):
        return reply({"choices": [{"message": stored[len(request.json["messages"])]}]})

    client, messages = OpenAI(base_url=serve(complete).url, api_key="none"), stored[:1]
    assert names["chat"](client, "any", messages, stored[1]["content"]) == stored[-1]["content"]
    assert messages == stored


@pytest.mark.slow
@pytest.mark.parametrize("page", ["chat", "reports"])
def test_the_script_holds_a_long_conversation_over_http(page, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(SCRIPT.parent))
    questions = "Which products have fewer than 40 units?\n\nLook up sku_1.\n" * 8
    with served("--vary", "--plans", str(SCRIPT.with_name("test_shop_agent.py"))) as (url, _):
        printed = subprocess.check_output(
            [sys.executable, SCRIPT, page], input=questions, env=azure_environment(url), text=True
        )
    assert printed.splitlines() == ["Low: sku_122", "Error: there is no product sku_1."] * 8
