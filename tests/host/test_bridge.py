"""The LLM bridge, against the request and response types of the vendors' own SDKs."""

import base64
import json
import re
import sys
from collections.abc import Iterable

import anthropic.types as claude
import openai.types.chat as chat
import openai.types.responses as responses
import pytest
from ferrule import InvalidError, SyncHost
from google.genai import types as gemini
from hosting import HERE, config, fixture, npm_server
from llm_server import PNG
from openai.types.responses.response_input_param import FunctionCallOutput
from pydantic import TypeAdapter

pytestmark = pytest.mark.xdist_group("bridge")


def conforms(value, kind):
    """Validation drops the members that a TypedDict lacks, so a value that comes back whole has none of those."""

    def whole(it):
        if isinstance(it, dict):
            return {key: whole(member) for key, member in it.items()}
        return [whole(item) for item in it] if isinstance(it, Iterable) and not isinstance(it, str) else it

    if hasattr(kind, "model_validate"):
        kind.model_validate(value)  # Gemini's models forbid other members.
    else:
        adapter = TypeAdapter(kind)
        assert whole(adapter.validate_python(value)) == value


class Anthropic:
    name, tool = "anthropic", claude.ToolParam

    def functions(tools):
        return {tool["name"]: tool["input_schema"] for tool in tools}

    def response(calls):
        blocks = [claude.ToolUseBlock(type="tool_use", id=id, name=name, input=input) for id, name, input in calls]
        content = [claude.TextBlock(type="text", text="Let me see."), *blocks]
        usage = claude.Usage(input_tokens=1, output_tokens=1)
        return claude.Message(id="m", type="message", role="assistant", model="m", content=content, usage=usage)

    def results(messages):
        (message,) = messages
        assert message.keys() == {"role", "content"} and message["role"] == "user"
        for block in message["content"]:
            conforms(block, claude.ToolResultBlockParam)
        return [(it["tool_use_id"], it["is_error"], json.dumps(it["content"])) for it in message["content"]]


class OpenAI:
    name, tool = "openai", chat.ChatCompletionFunctionToolParam

    def functions(tools):
        return {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}

    def response(calls):
        calls = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(input)}}
            for id, name, input in calls
        ]
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "tool_calls": calls or None}}
        return chat.ChatCompletion(id="c", object="chat.completion", created=1, model="m", choices=[choice, choice])

    def results(messages):
        kinds = {"tool": chat.ChatCompletionToolMessageParam, "user": chat.ChatCompletionUserMessageParam}
        for message in messages:
            conforms(message, kinds[message["role"]])
        assert "user" not in [message["role"] for message in messages[:-1]]
        tools = [message for message in messages if message["role"] == "tool"]
        return [(it["tool_call_id"], it["content"].startswith("Error"), it["content"]) for it in tools]


class Responses:
    name, tool = "openai-responses", responses.FunctionToolParam

    def functions(tools):
        return {tool["name"]: tool["parameters"] for tool in tools}

    def response(calls):
        output = [
            {"type": "function_call", "id": "item", "call_id": id, "name": name, "arguments": json.dumps(input)}
            for id, name, input in calls
        ]
        fixed = {"object": "response", "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        return responses.Response(id="r", created_at=1, model="m", output=output, **fixed)

    def results(messages):
        for message in messages:
            conforms(message, FunctionCallOutput)
        return [(it["call_id"], str(it["output"]).startswith("Error"), str(it["output"])) for it in messages]


class Gemini:
    name, tool = "gemini", gemini.Tool

    def functions(tools):
        return {it["name"]: it["parametersJsonSchema"] for it in tools[0]["functionDeclarations"]}

    def response(calls):
        calls = [gemini.FunctionCall(id=id, name=name, args=input) for id, name, input in calls]
        parts = [gemini.Part(function_call=call, thought_signature=b"\xff") for call in calls]
        content = gemini.Content(role="model", parts=[gemini.Part(text="Let me see."), *parts])
        return gemini.GenerateContentResponse(candidates=[gemini.Candidate(content=content)])

    def results(messages):
        (message,) = messages
        answers = [part.function_response for part in gemini.Content.model_validate(message).parts]
        pictures = [part.inline_data.data for answer in answers for part in answer.parts or []]
        assert not pictures or base64.b64decode(PNG) in pictures
        return [(it.id, "error" in it.response, str(it.response)) for it in answers]


@pytest.fixture(scope="module")
def host():
    servers = config(odd=[sys.executable, HERE / "llm_server.py"], ours=fixture(), theirs=npm_server("everything"))
    with SyncHost.from_config(servers) as host:
        yield host


@pytest.fixture(params=[Anthropic, OpenAI, Responses, Gemini])
def api(request):
    return request.param


def run(host, api, *calls):
    numbered = [(f"call{index}", *call) for index, call in enumerate(calls)]
    messages = host.run_tool_calls(api.name, api.response(numbered))
    results = api.results(messages)
    assert [id for id, _, _ in results] == [id for id, _, _ in numbered]
    return [(failed, text) for _, failed, text in results], json.dumps(messages)


def test_the_check_itself_refuses_a_misspelt_member():
    with pytest.raises(AssertionError):
        conforms({"name": "a", "input_schema": {"type": "object"}, "descriptoin": "b"}, claude.ToolParam)


def test_definitions_have_the_vendors_shape_and_plain_schemas(host, api):
    tools = host.tools_for(api.name)
    for tool in tools:
        conforms(tool, api.tool)
    functions = api.functions(tools)
    assert list(functions) == [tool.name for tool in host.list_tools().tools]
    for name, schema in functions.items():
        assert re.fullmatch("[A-Za-z_][A-Za-z0-9_-]{0,63}", name)
        assert schema["type"] == "object" and not schema.keys() & {"$schema", "anyOf", "oneOf", "allOf"}
        assert all(re.fullmatch("[A-Za-z0-9_.-]{1,64}", key) for key in schema["properties"])


def test_calls_run_together_and_each_failure_goes_back_to_the_model(host, api):
    results, _ = run(
        host,
        api,
        ("odd__meet", {}),
        ("ours__fail", {"kind": "tool"}),
        ("ours__fail", {"kind": "rpc"}),
        ("made_up", {}),
        ("ours__add", {"a": "one"}),
        ("odd__meet", {}),
    )
    assert [failed for failed, _ in results] == [False, True, True, True, True, False]
    for (_, text), expected in zip(results, ["met", "refused", "custom", "Unknown tool", "a", "met"], strict=True):
        assert expected in text


def test_pictures_reach_the_model_and_what_the_api_would_refuse_is_described(host, api):
    [(failed, text)], everything = run(host, api, ("odd__chart", {}))
    assert not failed and all(part in text for part in ("a chart", "image/svg+xml", "audio/wav", "embedded", "a://d"))
    assert PNG in everything and "JVBERg==" in everything
    assert not any(part in everything for part in ("PHN2Zy8+", "UklGRg==", "for the user only", '"text": " "'))


def test_a_tool_and_a_parameter_that_had_to_be_renamed_are_called_by_their_own_names(host, api):
    name, schema = next(item for item in api.functions(host.tools_for(api.name)).items() if "odata" in item[0])
    [(failed, text)], _ = run(host, api, (name, {next(iter(schema["properties"])): 9007199254740993}))
    assert not failed and "$top" in text and "9007199254740993" in text


def test_search_mode_shows_two_tools_that_reach_all_the_others(host, api):
    tools = host.tools_for(api.name, search=True)
    for tool in tools:
        conforms(tool, api.tool)
    assert list(api.functions(tools)) == ["search_tools", "call_tool"]
    (found, called), _ = run(
        host,
        api,
        ("search_tools", {"query": "sum of two numbers", "limit": 1}),
        ("call_tool", {"name": "theirs__get-sum", "arguments": {"a": 20, "b": 22}}),
    )
    assert "theirs__get-sum" in found[1] and "42" in called[1]


def test_a_reply_without_calls_gives_nothing_to_append(host, api):
    assert host.run_tool_calls(api.name, api.response([])) == []


def test_arguments_that_were_cut_short_are_not_run(host):
    call = {"id": "1", "type": "function", "function": {"name": "ours__count", "arguments": '{"key": "cut'}}
    (message,) = host.run_tool_calls("openai", [call])
    assert message["content"].startswith("Error: The tool was not run")


def test_another_apis_calls_are_refused_rather_than_passed_over(host):
    with pytest.raises(InvalidError, match='pass "anthropic"'):
        host.run_tool_calls("openai", Anthropic.response([("1", "ours__add", {})]))
