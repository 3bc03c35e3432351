"""Everything in the SDK's request type is either served or refused on purpose."""

import openai
import pytest
from openai.types import responses as sdk
from openai.types.responses import response_input_param as sdk_items
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from support import QUESTION, STOCK_TOOLS, says, scripted

from ptclab import definitions
from ptclab.connection.client import local_client
from ptclab.simulator import RealModel, Simulator
from ptclab.simulator.service import validation

PROTOCOL = {
    *("model", "input", "instructions", "include", "max_output_tokens", "parallel_tool_calls"),
    *("previous_response_id", "store", "stream", "stream_options", "text", "tool_choice", "tools"),
}
STEERING = {
    "access_programs": {"cyber": "standard"},
    "background_options": {"completion_window": "soonest"},
    "context_management": [{"type": "compaction", "compact_threshold": 100_000}],
    "image": {"context_compression": "auto"},
    "max_tool_calls": 3,
    "metadata": {"team": "stock"},
    "moderation": {"model": "a-moderator"},
    "prompt_cache_key": "run-1",
    "prompt_cache_options": {"mode": "implicit", "ttl": "30m"},
    "prompt_cache_retention": "24h",
    "reasoning": {"effort": "low"},
    "safety_identifier": "someone",
    "service_tier": "auto",
    "storage_routing": {"routing_key": "eu"},
    "temperature": 1,
    "top_logprobs": 2,
    "top_p": 0.5,
    "truncation": "auto",
    "user": "someone",
}
REFUSED = {"background": True, "conversation": "conv_1", "prompt": {"id": "pmpt_1"}}
PROGRAMS = {"type": "programmatic_tool_calling"}
INVENTORY, DEMAND = ({"type": "function", "name": tool.name} for tool in STOCK_TOOLS)


def ask(client, history=QUESTION, mode="programmatic", **options):
    tools = definitions(STOCK_TOOLS, mode)
    return client.responses.create(
        model="m", extra_body={"input": history, "tools": tools} | options
    )


def bridged():
    upstream, sent = scripted([says("Hello")])
    return local_client(Simulator(RealModel(upstream, "small"))), sent


def test_every_option_of_the_sdk_is_accounted_for():
    in_the_sdk = ResponseCreateParamsStreaming.__annotations__.keys()
    assert in_the_sdk == PROTOCOL | STEERING.keys() | REFUSED.keys()
    assert in_the_sdk == validation.Body.__annotations__.keys() | set(validation.REFUSED_OPTIONS)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (sdk.FunctionToolParam, validation.FunctionTool),
        (sdk.NamespaceToolParam, validation.Namespace),
        (sdk.ToolSearchToolParam, validation.SearchTool),
        (sdk.ResponseTextConfigParam, validation.Text),
        (sdk.ResponseFormatTextJSONSchemaConfigParam, validation.SchemaFormat),
        (sdk.EasyInputMessageParam, validation.Message),
        (sdk.ResponseOutputMessageParam, validation.Message),
        (sdk.ResponseInputTextParam, validation.TextPart),
        (sdk.ResponseOutputTextParam, validation.TextPart),
        (sdk.ResponseReasoningItemParam, validation.Reasoning),
        (sdk.ResponseFunctionToolCallParam, validation.FunctionCall),
        (sdk.ResponseToolSearchOutputItemParamParam, validation.SearchOutput),
        (sdk_items.FunctionCallOutput, validation.FunctionOutput),
        (sdk_items.ItemReference, validation.Reference),
        (sdk_items.Program, validation.Program),
        (sdk_items.ProgramOutput, validation.ProgramOutput),
        (sdk_items.ToolSearchCall, validation.SearchCall),
    ],
)
def test_every_field_of_a_served_tool_or_item_is_known(theirs, ours):
    assert theirs.__annotations__.keys() - ours.__annotations__.keys() == set()


def test_steering_changes_neither_the_scripted_program_nor_its_tokens(client):
    plain = ask(client)
    steered = ask(client, **STEERING, **dict.fromkeys(REFUSED))
    assert (steered.output[1].code, steered.usage) == (plain.output[1].code, plain.usage)


def test_a_prompt_cache_key_changes_no_id(client):
    assert ask(client, prompt_cache_key="a").to_dict() == ask(client).to_dict()


def test_steering_reaches_a_real_model():
    client, sent = bridged()
    ask(client, **STEERING)
    assert {name: sent[0].get(name) for name in STEERING} == STEERING


@pytest.mark.parametrize(
    ("name", "value"), [*REFUSED.items(), ("prompt_cache_options", {"prewarm": True})]
)
def test_a_refused_option_is_named(client, name, value):
    with pytest.raises(openai.BadRequestError) as raised:
        ask(client, **{name: value})
    assert raised.value.code == "unsupported_by_simulator"
    assert raised.value.param.startswith(name)


@pytest.mark.parametrize(
    ("kind", "shape"),
    [("input_image", sdk.ResponseInputImageParam), ("input_file", sdk.ResponseInputFileParam)],
)
def test_only_a_real_model_reads_an_image_or_a_file(client, kind, shape):
    image = dict.fromkeys(shape.__annotations__, "x") | {"type": kind}
    prompt = [{"role": "user", "content": [image]}]
    with pytest.raises(openai.BadRequestError, match="images or files with its scripted model"):
        ask(client, prompt)
    real, sent = bridged()
    ask(real, prompt)
    assert sent[0]["input"][-1]["content"] == [image]


def test_a_strict_answer_format_needs_a_strict_schema(client):
    loose = {"type": "json_schema", "name": "answer", "schema": {"type": "object"}, "strict": True}
    with pytest.raises(openai.BadRequestError, match="'answer': 'additionalProperties'"):
        ask(client, text={"format": loose})


@pytest.mark.parametrize(
    ("mode", "allowed", "served"),
    [
        ("plain", [INVENTORY, DEMAND], True),
        ("plain", [], False),
        ("programmatic", [PROGRAMS, INVENTORY, DEMAND], True),
        ("programmatic", [INVENTORY, DEMAND], False),
    ],
)
@pytest.mark.parametrize("how", ["auto", "required"])
def test_allowed_tools_are_served_where_the_plan_keeps_to_them(client, mode, allowed, served, how):
    choice = {"type": "allowed_tools", "mode": how, "tools": allowed}
    if served:
        assert ask(client, mode=mode, tool_choice=choice).output[-1].type == "function_call"
    else:
        with pytest.raises(openai.BadRequestError, match="tool_choice"):
            ask(client, mode=mode, tool_choice=choice)
