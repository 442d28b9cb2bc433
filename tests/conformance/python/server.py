"""The server that the official conformance suite expects, written as a user would write it."""

import asyncio
import base64
import json
import os
import sys
from typing import Annotated, TypedDict

from ferrule import Audio, Context, Image, InputRequiredResult, MCPError, Server, ToolError
from ferrule.types import EmbeddedResource, TextResourceContents
from pydantic import Field

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
)
SILENCE = base64.b64decode("UklGRiYAAABXQVZFZm10IBAAAAABAAEAQB8AAIA+AAACABAAZGF0YQIAAAAAAA==")

server = Server("ferrule-conformance", version="1.0.0", **json.loads(os.environ.get("FERRULE_SERVER_OPTIONS", "{}")))


def embedded(uri, text, mime_type="text/plain"):
    return EmbeddedResource(resource=TextResourceContents(uri=uri, mime_type=mime_type, text=text))


def form(name, kind="string"):
    return {"type": "object", "properties": {name: {"type": kind}}, "required": [name]}


def elicitation(message, schema):
    return {"method": "elicitation/create", "params": {"message": message, "requestedSchema": schema}}


def sampling(text):
    messages = [{"role": "user", "content": {"type": "text", "text": text}}]
    return {"method": "sampling/createMessage", "params": {"messages": messages, "maxTokens": 50}}


# Content


@server.tool
def test_simple_text():
    """Gives text."""
    return "This is a simple text response for testing."


@server.tool
def test_image_content():
    """Gives an image."""
    return Image(data=PIXEL)


@server.tool
def test_audio_content():
    """Gives audio."""
    return Audio(data=SILENCE)


@server.tool
def test_embedded_resource():
    """Gives a resource."""
    return embedded("test://embedded-resource", "This is an embedded resource content.")


@server.tool
def test_multiple_content_types():
    """Gives text, an image and a resource."""
    resource = embedded("test://mixed-content-resource", '{"test":"data","value":123}', "application/json")
    return ["Multiple content types test:", Image(data=PIXEL), resource]


@server.tool
def test_error_handling():
    """Always fails."""
    raise ToolError("This tool intentionally returns an error for testing")


@server.tool(
    input_schema={
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {
            "address": {
                "$anchor": "addressDef",
                "type": "object",
                "properties": {"street": {"type": "string"}, "city": {"type": "string"}},
            }
        },
        "properties": {
            "name": {"type": "string"},
            "address": {"$ref": "#/$defs/address"},
            "contactMethod": {"type": "string", "enum": ["phone", "email"]},
            "phone": {"type": "string"},
            "email": {"type": "string"},
        },
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": False,
    }
)
def json_schema_2020_12_tool(**contact):
    """Tool with JSON Schema 2020-12 features"""
    return contact


@server.tool
def test_header_parameter(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]):
    """Has an argument that is mirrored in a header."""
    return region


# Notifications


@server.tool
@server.tool("test_logging_tool")
async def test_tool_with_logging(ctx: Context):
    """Logs three messages."""
    for message in ("Tool execution started", "Tool processing data", "Tool execution completed"):
        await ctx.info(message)
        await asyncio.sleep(0.05)
    return "Logged."


@server.tool
async def test_tool_with_progress(ctx: Context):
    """Reports progress three times."""
    for done in (0, 50, 100):
        await ctx.report_progress(done, 100)
        await asyncio.sleep(0.05)
    return "Done."


@server.tool
async def test_reconnection(ctx: Context):
    """Closes its stream before it answers."""
    await ctx.close_sse_stream()
    await asyncio.sleep(0.1)
    return "Reconnected."


@server.tool
def test_trigger_tool_change():
    """Changes the list of tools."""
    server.add_tool(test_simple_text, "passing_tool", replace=True)
    server.remove_tool("passing_tool")
    return "Changed."


@server.tool
def test_trigger_prompt_change():
    """Changes the list of prompts."""
    server.add_prompt(test_simple_prompt, "passing_prompt", replace=True)
    server.remove_prompt("passing_prompt")
    return "Changed."


# Questions


class Account(TypedDict):
    username: Annotated[str, "User's response"]
    email: Annotated[str, "User's email address"]


@server.tool
async def test_sampling(prompt: str, ctx: Context):
    """Asks the client's model."""
    return f"LLM response: {(await ctx.sample(prompt, max_tokens=100)).content.text}"


@server.tool
def test_elicitation(message: str, ctx: Context):
    """Asks the user, from a blocking handler."""
    answer = ctx.elicit(message, Account)
    return f"User response: action={answer.action}, content={json.dumps(answer.data)}"


async def fill_in(ctx, properties):
    answer = await ctx.elicit("Please fill this in.", {"type": "object", "properties": properties})
    return f"Elicitation completed: action={answer.action}, content={json.dumps(answer.data)}"


@server.tool
async def test_elicitation_sep1034_defaults(ctx: Context):
    """Shows a form with a default of each type."""
    fields = {
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": {"type": "boolean", "default": True},
    }
    return await fill_in(ctx, fields)


@server.tool
async def test_elicitation_sep1330_enums(ctx: Context):
    """Shows a form with each kind of choice."""
    untitled = {"type": "string", "enum": ["option1", "option2", "option3"]}
    titled = [{"const": f"value{number}", "title": f"Choice {number}"} for number in (1, 2, 3)]
    fields = {
        "untitledSingle": untitled,
        "titledSingle": {"type": "string", "oneOf": titled},
        "legacyEnum": {"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"]},
        "untitledMulti": {"type": "array", "items": untitled},
        "titledMulti": {"type": "array", "items": {"anyOf": titled}},
    }
    return await fill_in(ctx, fields)


@server.tool
@server.tool("test_streaming_elicitation")
@server.tool("test_input_required_result_tampered_state")
async def test_input_required_result_elicitation(ctx: Context):
    """Asks for a name."""
    answer = await ctx.elicit("What is your name?", form("name"), key="user_name")
    return f"Hello, {answer.data['name']}!" if answer.data else answer.action


@server.tool
@server.tool("test_missing_capability")
async def test_input_required_result_sampling(ctx: Context):
    """Asks the client's model for a capital."""
    return (await ctx.sample("What is the capital of France?", max_tokens=100, key="capital_question")).content.text


@server.tool
async def test_input_required_result_list_roots(ctx: Context):
    """Asks for the client's roots."""
    return f"Roots: {', '.join(root.uri for root in (await ctx.list_roots(key='client_roots')).roots)}"


@server.tool
def test_input_required_result_request_state(ctx: Context):
    """Keeps its own state between rounds."""
    if ctx.request_state == "asked" and "confirm" in ctx.input_responses:
        return "state-ok"
    questions = {"confirm": elicitation("Please confirm", form("ok", "boolean"))}
    return InputRequiredResult(input_requests=questions, request_state="asked")


QUESTIONS = {
    "elicitation": {"user_name": elicitation("What is your name?", form("name"))},
    "sampling": {"greeting": sampling("Generate a greeting")},
    "roots": {"client_roots": {"method": "roots/list", "params": {}}},
}


@server.tool
async def test_input_required_result_multiple_inputs(ctx: Context):
    """Asks three things at once."""
    return json.dumps(await ctx.ask(QUESTIONS["elicitation"] | QUESTIONS["sampling"] | QUESTIONS["roots"]))


@server.tool
async def test_input_required_result_capabilities(ctx: Context):
    """Asks only what the client can answer."""
    possible = {key: ask for kind in ctx.client_capabilities for key, ask in QUESTIONS.get(kind, {}).items()}
    return json.dumps(await ctx.ask(possible) if possible else {})


@server.tool
async def test_input_required_result_multi_round(ctx: Context):
    """Asks two things in turn."""
    name = await ctx.elicit("Step 1: What is your name?", form("name"), key="step1")
    color = await ctx.elicit("Step 2: What is your favorite color?", form("color"), key="step2")
    return f"{name.data} likes {color.data}"


# Tasks


@server.tool
def greet(name: str = "World"):
    """Greets at once."""
    return f"Hello, {name}!"


@server.tool(task="optional")
async def slow_compute(seconds: float = 0, label: str = ""):
    """Takes its time."""
    await asyncio.sleep(seconds)
    return f"Computed {label}"


@server.tool(task="required")
async def failing_job():
    """Ends in a tool error."""
    await asyncio.sleep(1)
    raise ToolError("The job failed.")


@server.tool(task="optional")
async def protocol_error_job():
    """Ends in a protocol error."""
    raise MCPError(-32603, "The job broke.")


@server.tool(task="optional")
async def confirm_delete(ctx: Context, filename: str = "a file"):
    """Asks from inside its task."""
    answer = await ctx.elicit(f"Delete {filename}?", form("confirm", "boolean"))
    return f"Deleted {filename}" if answer.data and answer.data["confirm"] else f"Kept {filename}"


@server.tool(task="optional")
async def multi_input(ctx: Context):
    """Asks two things at once from inside its task."""
    questions = {
        "name": elicitation("Name?", form("name")),
        "confirm": elicitation("Sure?", form("confirm", "boolean")),
    }
    return json.dumps(await ctx.ask(questions))


@server.tool(task="required", task_start="manual")
async def test_tool_with_task(ctx: Context):
    """Asks first, and then becomes a task."""
    answer = await ctx.elicit("What is your name?", form("name"), key="user_name")
    await ctx.start_task()
    return f"Hello, {answer.data['name']}!"


# Resources and prompts


@server.resource("test://static-text", mime_type="text/plain")
@server.resource("test://watched-resource", name="watched", mime_type="text/plain")
def static_text():
    """A text."""
    return "This is the content of the static text resource."


@server.resource("test://static-binary", mime_type="image/png")
def static_binary():
    """An image."""
    return PIXEL


@server.resource("test://template/{id}/data", mime_type="application/json")
async def template(id: str):
    """Data by id."""
    return {"id": id, "templateTest": True, "data": f"Data for ID: {id}"}


@server.prompt
def test_simple_prompt():
    """Has no arguments."""
    return "This is a simple prompt for testing."


@server.prompt
def test_prompt_with_arguments(arg1: str, arg2: str):
    """Has two arguments."""
    return f"Prompt with arguments: arg1='{arg1}', arg2='{arg2}'"


@server.prompt
def test_prompt_with_embedded_resource(resourceUri: str):
    """Embeds a resource."""
    resource = embedded(resourceUri, "Embedded resource content for testing.")
    return [resource, "Please process the embedded resource above."]


@server.prompt
def test_prompt_with_image():
    """Shows an image."""
    return [Image(data=PIXEL), "Please analyze the image above."]


@server.prompt
async def test_input_required_result_prompt(ctx: Context):
    """Asks for its context."""
    answer = await ctx.elicit("What context should the prompt use?", form("context"), key="user_context")
    return f"Context: {answer.data['context']}"


@server.completion
def complete(ref, argument):
    return [word for word in ("paris", "park", "party") if word.startswith(argument.value)]


server.run("http", port=int(sys.argv[1]))
