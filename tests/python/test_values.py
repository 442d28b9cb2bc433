"""What becomes of values and exceptions on their way to the other end."""

import copy
import json
import pickle
import random
import struct
import sys
from dataclasses import dataclass
from datetime import date
from enum import IntEnum
from typing import Any

import pytest
from ferrule import CallToolResult, Image, MCPError, Server, SyncClient, TextContent, ToolError
from pydantic import BaseModel, Field
from support import eventually

AWKWARD = '"\\/\n\r\t\0\x1f\x7f\x85\u2028\u2029\ufeff\uffffé中😀 a'


class Reading(BaseModel):
    mean: float = Field(serialization_alias="average")


def random_value(rng, depth=0):
    def text():
        return "".join(rng.choices(AWKWARD, k=rng.choice([0, 1, 5, 70])))

    match rng.randrange(8 if depth < 4 else 6):
        case 0:
            return rng.choice([None, True, False, 0, -0.0, 1e16, 5e-324, 2**53 + 1, -(2**63), 2**64])
        case 1 | 2:
            return rng.randint(-1, 1) * rng.getrandbits(rng.choice([8, 63, 64, 200]))
        case 3:
            number = struct.unpack("d", rng.randbytes(8))[0]
            return number if number - number == 0 else 0.5
        case 4 | 5:
            return text()
        case 6:
            return [random_value(rng, depth + 1) for _ in range(rng.randrange(5))]
    return {text(): random_value(rng, depth + 1) for _ in range(rng.randrange(5))}


def test_any_value_survives_the_trip_through_a_server_and_back(command, era):
    rng = random.Random(20270102)
    with SyncClient(command, protocol=era) as client:
        for _ in range(500):
            value = random_value(rng)
            result = client.call_tool("mirror", {"value": value})
            # `repr` also tells 1 from 1.0 and True, and one order of keys from another.
            assert repr(result.structured_content["value"]) == repr(value)
            assert repr(json.loads(result.text)["value"]) == repr(value)


def test_a_lone_surrogate_becomes_one_replacement_character(server, client):
    server.add_tool(lambda text: [text, {"\udcff": "b\ud83d"}], "names")
    assert client.call_tool("names", {"text": "a\udc80"}).text == 'a\ufffd\n{"\ufffd":"b\ufffd"}'


def test_values_that_are_not_json_shaped_are_converted(server, client):
    class Level(IntEnum):
        HIGH = 2**70

    @dataclass
    class Day:
        when: date

    server.add_tool(lambda: {1: Day(date(2027, 1, 2)), None: (Level.HIGH, {3})}, "mixed")
    assert client.call_tool("mixed").structured_content == {"1": {"when": "2027-01-02"}, "null": [2**70, [3]]}


@pytest.mark.parametrize("typed", [False, True])
def test_nan_fails_the_call_with_its_path(server, client, typed):
    def readings():
        return {"all": [Reading(mean=1), Reading(mean=float("nan"))]}

    if typed:
        readings.__annotations__["return"] = dict[str, list[Reading]]
    server.add_tool(readings)
    result = client.call_tool("readings")
    assert result.is_error and "/all/1/average is NaN" in result.text


def test_nan_is_null_on_request():
    server = Server(nan_as_null=True)
    server.add_tool(lambda: {"mean": float("inf")}, "mean")
    with SyncClient(server) as client:
        assert client.call_tool("mean").structured_content == {"mean": None}


def test_a_value_that_cannot_be_sent_costs_only_its_call(server, client):
    cycle: list[Any] = []
    cycle.append(cycle)
    server.add_tool(lambda: {"cycle": cycle}, "cycle")
    server.add_tool(lambda value=None: "fine", "fine")
    assert "contains itself" in client.call_tool("cycle").text
    with pytest.raises(ValueError, match="/value is NaN"):
        client.call_tool("fine", {"value": float("nan")})
    with pytest.raises(TypeError, match="object cannot be sent"):
        client.call_tool("fine", {"value": object()})
    assert client.call_tool("fine").text == "fine"


@pytest.mark.parametrize("kind", [int, Reading], ids=["core", "pydantic"])
def test_a_result_must_fit_the_output_schema(server, client, kind):
    @server.tool
    def wrong() -> kind:
        return "text"

    assert client.call_tool("wrong").is_error


def test_the_schema_and_the_value_use_the_same_aliases(server, client):
    @server.tool
    def read() -> Reading:
        return Reading(mean=1.5)

    assert list(client.list_tools().tools[0].output_schema["properties"]) == ["average"]
    assert client.call_tool("read").structured_content == {"average": 1.5}


def test_content_and_whole_results_pass_through(server, client, tmp_path):
    (tmp_path / "dot.JPG").write_bytes(b"\xff\xd8")
    server.add_tool(lambda: ["look", Image(tmp_path / "dot.JPG")], "picture")
    server.add_tool(lambda: CallToolResult(content=[TextContent(text="no")], is_error=True, meta={"a/b": 1}), "whole")
    server.add_tool(lambda: {"content": [], "isError": True}, "data")

    image = client.call_tool("picture").content[1]
    assert (image.type, image.mime_type, image.data) == ("image", "image/jpeg", "/9g=")
    whole = client.call_tool("whole")
    assert (whole.text, whole.is_error, whole.meta["a/b"]) == ("no", True, 1)
    assert not client.call_tool("data").is_error


def test_results_print_copy_and_pickle_as_themselves():
    result = CallToolResult.from_wire({"content": [{"type": "text", "text": "x" * 1000}], "novel": 1})
    assert repr(result).startswith("CallToolResult(content=[TextContent(type='text', text='xxx")
    assert repr(result).endswith("(1000 characters))], novel=1)")
    for twin in (copy.deepcopy(result), pickle.loads(pickle.dumps(result))):
        assert twin == result and twin.content[0].text == "x" * 1000


@pytest.mark.parametrize("asynchronous", [False, True])
def test_each_kind_of_exception_reaches_the_client_in_its_own_way(server, client, caplog, asynchronous):
    errors = {"tool": ToolError("Try later."), "rpc": MCPError(7, "no", {"why": 1}), "bug": KeyError("hunter2")}

    def fail(kind: str):
        raise errors[kind] if kind in errors else sys.exit(3)

    async def fail_async(kind: str):
        fail(kind)

    server.add_tool(fail_async if asynchronous else fail, "fail")
    assert client.call_tool("fail", {"kind": "tool"}).text == "Try later."
    with pytest.raises(MCPError, match="no") as refused:
        client.call_tool("fail", {"kind": "rpc"})
    assert (refused.value.code, refused.value.data, refused.value.delivery) == (7, {"why": 1}, "refused")
    assert "SystemExit" in client.call_tool("fail", {"kind": "exit"}).text

    result = client.call_tool("fail", {"kind": "bug"})
    assert result.is_error and "KeyError" in result.text and "hunter2" not in json.dumps(result)
    assert result.cause is errors["bug"]
    eventually(lambda: "hunter2" in caplog.text, "the log record")
    assert result.meta["ferrule/incident"] in caplog.text


@pytest.mark.parametrize("show_errors", [False, True])
def test_an_exception_in_a_resource_is_the_cause_of_the_error_in_the_same_process(show_errors):
    server = Server(show_errors=show_errors)
    server.add_resource("note://1", lambda: 1 / 0, name="note")
    with SyncClient(server) as client, pytest.raises(MCPError) as failed:
        client.read_resource("note://1")
    assert isinstance(failed.value.__cause__, ZeroDivisionError)


def test_show_errors_covers_the_listed_types_and_their_subclasses():
    server = Server(show_errors=[LookupError])
    server.add_tool(lambda: {}["shown"], "listed")
    server.add_tool(lambda: int("hidden"), "other")
    with SyncClient(server) as client:
        assert "shown" in client.call_tool("listed").text
        assert "hidden" not in client.call_tool("other").text
