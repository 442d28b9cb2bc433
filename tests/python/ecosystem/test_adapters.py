"""Each agent framework runs a scripted model that calls one tool that works, one that fails and one that draws."""

import pytest
from ferrule import Client, Host, Image, SyncClient, ToolError

SCRIPT = [("add", {"a": 20, "b": 22}), ("refuse", {}), ("draw", {})]


@pytest.fixture(autouse=True)
def tools(server):
    @server.tool
    def add(a: int, b: int) -> int:
        """Add."""
        return a + b

    @server.tool
    def refuse():
        raise ToolError("Not today.")

    server.add_tool(lambda: Image(data=b"dot"), "draw")


async def test_openai_agents(server):
    from agents import Agent, RunConfig, Runner
    from agents.testing import ScriptedModel, assistant_message, function_call
    from ferrule.adapters.openai_agents import FerruleServer

    calls = [function_call(name, arguments, call_id=name) for name, arguments in SCRIPT]
    model = ScriptedModel([calls, [assistant_message("Done.")]])
    async with Client(server) as client:
        agent = Agent(name="test", model=model, mcp_servers=[FerruleServer(client)])
        result = await Runner.run(agent, "Go.", run_config=RunConfig(tracing_disabled=True))
    assert result.final_output == "Done."
    outputs = {item["call_id"]: str(item["output"]) for item in model.last_call.input if "output" in item}
    assert "42" in outputs["add"] and "Not today." in outputs["refuse"] and "image/png;base64,ZG90" in outputs["draw"]


async def test_pydantic_ai(server):
    from ferrule.adapters.pydantic_ai import FerruleToolset
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    def model(messages, info):
        assert info.function_tools[0].parameters_json_schema["required"] == ["a", "b"]
        return ModelResponse([ToolCallPart(*call) for call in SCRIPT] if len(messages) == 1 else [TextPart("Done.")])

    async with Client(server) as client:
        result = await Agent(FunctionModel(model), toolsets=[FerruleToolset(client)]).run("Go.")
    assert result.output == "Done."
    outputs = {getattr(part, "tool_name", None): part.content for part in result.all_messages()[2].parts}
    assert (outputs["add"], outputs["refuse"], outputs["draw"].data) == ("42", "Not today.", b"dot")


async def test_a_hosts_refusal_goes_to_the_model_and_does_not_end_the_run(command):
    from ferrule.adapters.langchain import load_tools

    config = {"mcpServers": {"one": {"command": command[0], "args": command[1:]}}}
    async with Host(config, policy={"default": "ask"}) as host:
        [echo] = [tool for tool in await load_tools(host) if tool.name == "one__echo"]
        assert "was not run" in await echo.ainvoke({"text": "hello"})


@pytest.mark.parametrize("blocking", [False, True])
async def test_langchain(server, blocking):
    from ferrule.adapters.langchain import load_tools, load_tools_sync
    from langchain.agents import create_agent
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    class Scripted(GenericFakeChatModel):
        def bind_tools(self, tools, **_):
            return self

    calls = [{"name": name, "args": arguments, "id": name} for name, arguments in SCRIPT]
    model, start = Scripted(messages=iter([AIMessage("", tool_calls=calls), "Done."])), {"messages": ["Go."]}
    if blocking:
        with SyncClient(server) as client:
            state = create_agent(model, load_tools_sync(client)).invoke(start)
    else:
        async with Client(server) as client:
            state = await create_agent(model, await load_tools(client)).ainvoke(start)
    _, _, added, refused, drawn, last = state["messages"]
    assert (added.text, added.artifact, last.text) == ("42", {"result": 42}, "Done.")
    assert (refused.status, refused.text, drawn.content[0]["base64"]) == ("error", "Not today.", "ZG90")
