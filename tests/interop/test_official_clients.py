"""The official clients use our servers. A tool that counts and then asks must leave its counter at 1."""

import asyncio
import json
import subprocess

import pytest
from support import PATIENCE, TESTS
from support.servers import fixture_command
from support.wire import LEGACY, MODERN


def expected(version):
    return {
        "server": "fixture",
        "version": version,
        "listed": True,
        "sum": "3",
        "structured": {"value": {"list": [1, "é"]}},
        "failed": True,
        "first_progress": 1,
        "resource": "7",
        "prompt": "Hello, Ada!",
        "answers": ["Ada", "Ada"],
        "runs": ["1", "1"],
    }


async def through_python_sdk(target, version, key):
    from mcp import Client, StdioServerParameters, types

    async def answer(context, params):
        return types.ElicitResult(action="accept", content={"name": "Ada"})

    async def on_progress(value, total, message):
        progress.append(value)

    async def text(name, **arguments):
        return (await client.call_tool(name, arguments)).content[0].text

    progress = []
    if isinstance(target, list):
        target = StdioServerParameters(command=target[0], args=target[1:])
    async with Client(target, mode="auto" if version == MODERN else "legacy", elicitation_callback=answer) as client:
        await client.call_tool("progress", {"steps": 3, "seconds": 0.02}, progress_callback=on_progress)
        return {
            "server": client.server_info.name,
            "version": (await client.call_tool("whoami", {})).structured_content["protocol_version"],
            "listed": "add" in [tool.name for tool in (await client.list_tools()).tools],
            "sum": await text("add", a=1, b=2),
            "structured": (await client.call_tool("mirror", {"value": {"list": [1, "é"]}})).structured_content,
            "failed": (await client.call_tool("fail", {"kind": "tool"})).is_error,
            "first_progress": progress[0],
            "resource": (await client.read_resource("fixture://item/7")).contents[0].text,
            "prompt": (await client.get_prompt("greet", {"name": "Ada"})).messages[0].content.text,
            "answers": [await text("ask", key=key), await text("ask_blocking", key=f"{key}-blocking")],
            "runs": [await text("counter", key=key), await text("counter", key=f"{key}-blocking")],
        }


def test_the_python_sdk_uses_our_server(peers, route, key):
    transport, version = route
    target = fixture_command(peers.language) if transport == "stdio" else peers.server().url
    assert asyncio.run(through_python_sdk(target, version, key)) == expected(version)


@pytest.mark.parametrize(
    "major, transport, version",
    [("2", transport, version) for transport in ("stdio", "http") for version in (MODERN, LEGACY)]
    + [("1", transport, LEGACY) for transport in ("stdio", "http", "sse")],
)
def test_the_typescript_sdk_uses_our_server(peers, major, transport, version, key):
    if transport == "stdio":
        target = json.dumps(fixture_command(peers.language))
    else:
        target = peers.server().url.replace("/mcp", "/sse" if transport == "sse" else "/mcp")
    command = ["node", TESTS / "interop/official/client.mjs", major, version, transport, target, key]
    printed = subprocess.run(command, stdout=subprocess.PIPE, timeout=3 * PATIENCE, check=True).stdout
    assert json.loads(printed) == expected(version)
