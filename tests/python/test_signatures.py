"""From a function's annotations and docstring to its schemas and its arguments."""

import functools
from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import Annotated, Any, Literal, TypedDict

import pytest
from ferrule import Context, InvalidError, Server, SyncClient
from pydantic import BaseModel, Field


class Point(TypedDict):
    x: int
    y: float


class Colour(Enum):
    RED = "red"


class Tree(BaseModel):
    children: list["Tree"] = []


@dataclass
class Span:
    start: date


def schema_of(client):
    return client.list_tools().tools[0].input_schema


def test_plain_annotations_give_a_plain_schema(server, client):
    @server.tool
    def find(
        ctx: Context, text: Annotated[str, "What to find"], order: Literal["up", "down"] = "up", n: int | None = None
    ):
        pass

    assert schema_of(client) == {
        "type": "object",
        "properties": {
            "text": {"type": "string", "description": "What to find"},
            "order": {"enum": ["up", "down"], "type": "string", "default": "up"},
            "n": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": None},
        },
        "required": ["text"],
    }


@pytest.mark.parametrize(
    "doc",
    [
        "Do.\n\nArgs:\n    a (int): First\n        one.\n    b: Second: last.\n\nReturns:\n    a: Not this.",
        "Do.\n\nParameters\n----------\na : int\n    First\n    one.\nb\n    Second: last.\nReturns\n---\na\n    No.",
        "Do.\n\n:param int a: First\n    one.\n:param b: Second: last.\n:returns: Not this.",
    ],
    ids=["google", "numpy", "sphinx"],
)
def test_a_docstring_describes_the_parameters(server, client, doc):
    def tool(a: int, b: date):
        pass

    tool.__doc__ = doc
    server.add_tool(tool)
    assert [member["description"] for member in schema_of(client)["properties"].values()] == [
        "First one.",
        "Second: last.",
    ]


def test_numbers_arrive_as_their_annotation_says_and_extra_members_do_not(server, client):
    @server.tool
    def show(count: int, scale: float | None, points: list[Point], weights: dict[str, float], raw: Any):
        return repr((count, scale, points, weights, raw))

    arguments = {"count": 2.0, "scale": 3, "points": [{"x": 1.0, "y": 1, "z": 0}], "weights": {"a": 1}, "raw": [1, 1.0]}
    result = client.call_tool("show", {**arguments, "unknown": 1})
    assert result.text == "(2, 3.0, [{'x': 1, 'y': 1.0}], {'a': 1.0}, [1, 1.0])"


def test_other_annotations_arrive_as_instances(server, client):
    @server.tool
    def show(colour: Colour, span: Span, tree: Tree, schema: set[int], size: int = Field(5, ge=1, alias="n")):
        return repr((colour, span, len(tree.children), schema, size))

    arguments = {"colour": "red", "span": {"start": "2027-01-02"}, "tree": {"children": [{}]}, "schema": [1]}
    expected = (Colour.RED, Span(date(2027, 1, 2)), 1, {1})
    assert client.call_tool("show", arguments).text == repr((*expected, 5))
    assert client.call_tool("show", {**arguments, "n": 7}).text == repr((*expected, 7))
    assert schema_of(client)["properties"]["span"]["properties"]["start"]["format"] == "date"


def test_a_typed_dict_may_hold_what_only_pydantic_can_read(server, client):
    class Visit(TypedDict):
        day: date
        stops: list[Point] | None

    @server.tool
    def again(visit: Visit) -> Visit:
        return {**visit, "day": visit["day"].replace(year=2028)}

    stops = [{"x": 1, "y": 2.5}]
    result = client.call_tool("again", {"visit": {"day": "2027-01-02", "stops": stops}})
    assert result.structured_content == {"day": "2028-01-02", "stops": stops}
    assert client.list_tools().tools[0].output_schema["required"] == ["day", "stops"]


@pytest.mark.parametrize("kind", [Point, Span], ids=["core", "pydantic"])
def test_bad_arguments_name_the_field(server, client, kind):
    @server.tool
    def use(thing: kind):
        pass

    result = client.call_tool("use", {"thing": 5})
    assert result.is_error and "thing" in result.text


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("kind", [list[int], tuple[int, ...]], ids=["core", "pydantic"])
def test_a_stringified_value_is_repaired_unless_strict_and_text_never_is(kind, strict):
    server = Server(strict_arguments=strict)

    @server.tool
    def show(numbers: kind, label: str):
        return repr((list(numbers), label))

    with SyncClient(server) as client:
        result = client.call_tool("show", {"numbers": "[1]", "label": "[2]"})
    assert result.is_error if strict else result.text == "([1], '[2]')"


def test_postponed_annotations_may_name_local_classes(server, client):
    class Local(BaseModel):
        n: int

    @server.tool
    def double(value: "Local", ctx: "Context | None" = None) -> "int":
        return value.n * 2 if ctx else 0

    assert client.call_tool("double", {"value": {"n": 2}}).structured_content == {"result": 4}


def test_methods_partials_objects_and_decorated_functions_are_tools(server, client):
    class Thing:
        def method(self, n: int):
            return n

        async def __call__(self, n: int):
            return n

    def plainly(fn):
        return functools.wraps(fn)(lambda **arguments: fn(**arguments))

    async def hidden(n: int, ctx: Context):
        await ctx.report_progress(1)
        return n

    def scaled(n: int, by: int):
        return n * by

    for fn in (Thing().method, Thing(), plainly(hidden), functools.partial(scaled, by=1)):
        server.add_tool(fn)
    tools = client.list_tools().tools
    assert [list(tool.input_schema["properties"]) for tool in tools] == [["n"]] * 4
    assert [client.call_tool(tool.name, {"n": 7}).text for tool in tools] == ["7"] * 4


def test_mistakes_are_refused_at_registration(server):
    def positional(a, /):
        pass

    def unknown(a: "Missing"):  # noqa: F821
        pass

    with pytest.raises(TypeError, match="positional-only"):
        server.add_tool(positional)
    with pytest.raises(TypeError, match="Missing"):
        server.add_tool(unknown)
    with pytest.raises(ValueError, match="name="):
        server.add_tool(lambda: 1)
    with pytest.raises(ValueError, match="differ in id, key"):
        server.add_resource("note://{id}", lambda key: "", name="note")
    with pytest.raises(InvalidError, match="time_out"):
        server.add_tool(lambda: 1, "one", time_out=1)
    with pytest.raises(InvalidError, match="colour"):
        Server(colour="red")


def test_a_name_is_taken_over_only_on_request(server, client):
    server.add_tool(lambda: "first", "tool")
    with pytest.raises(InvalidError, match="tool"):
        server.add_tool(lambda: "second", "tool")
    assert client.call_tool("tool").text == "first"
    server.add_tool(lambda: "third", "tool", replace=True)
    assert client.call_tool("tool").text == "third"
    assert server.remove_tool("tool") and not server.remove_tool("tool")


def test_a_server_of_plain_def_tools_imports_neither_asyncio_nor_pydantic(script):
    source = """
        import sys
        from ferrule import Server

        server = Server()

        @server.tool
        def loaded(names: list[str]) -> list[str]:
            return [name for name in names if name in sys.modules]

        server.run()
    """
    with SyncClient(script(source)) as client:
        result = client.call_tool("loaded", {"names": ["asyncio", "pydantic", "ferrule"]})
    assert result.structured_content == {"result": ["ferrule"]}
