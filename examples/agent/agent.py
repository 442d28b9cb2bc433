"""An agent that hosts three of the example servers, with a model from Anthropic or OpenAI.

python agent.py anthropic MODEL "Check app.py and put each problem on my to-do list"

It reviews the Python files of the current folder. It needs the `anthropic` or the `openai` package,
and that vendor's key in the environment.
"""

import asyncio
import sys
from pathlib import Path
from typing import Any

from ferrule import Host

MAX_TURNS = 20
POLICY = {"rules": [{"action": "ask", "tool": "todo__finish"}]}


async def with_anthropic(host: Host, model: str, messages: list[Any]) -> str | None:
    from anthropic import AsyncAnthropic

    async with AsyncAnthropic() as llm:
        for _ in range(MAX_TURNS):
            tools = await host.tools_for("anthropic")
            reply = await llm.messages.create(model=model, max_tokens=4096, tools=tools, messages=messages)
            results = await host.run_tool_calls("anthropic", reply)
            if not results:
                return "".join(block.text for block in reply.content if block.type == "text")
            messages += [{"role": "assistant", "content": reply.content}, *results]
    return None


async def with_openai(host: Host, model: str, messages: list[Any]) -> str | None:
    from openai import AsyncOpenAI

    async with AsyncOpenAI() as llm:
        for _ in range(MAX_TURNS):
            tools = await host.tools_for("openai")
            reply = await llm.chat.completions.create(model=model, tools=tools, messages=messages)
            results = await host.run_tool_calls("openai", reply)
            if not results:
                return reply.choices[0].message.content or ""
            messages += [reply.choices[0].message, *results]
    return None


async def main(vendor: str, model: str, task: str) -> None:
    terminal = asyncio.Lock()

    async def user_agrees(question: str) -> bool:
        async with terminal:
            print(f"{question!r} [y/N]", file=sys.stderr)
            return (await asyncio.to_thread(sys.stdin.readline)).strip().lower() == "y"

    async def approve(call: Any) -> bool:
        return await user_agrees(f"Run {call.name} with {call.arguments}?")

    async def answer(question: Any) -> dict[str, Any]:
        """The to-do server asks before it deletes."""
        agreed = await user_agrees(f"{question.meta['ferrule/server']} asks: {question.message}")
        return {"action": "accept", "content": {}} if agreed else {"action": "decline"}

    async with Host.from_config(
        Path(__file__).with_name("mcp.jsonc"),
        variables={"PYTHON": sys.executable, "PROJECT": str(Path.cwd())},
        policy=POLICY,
        on_approve=approve,
        client={"elicitation_callback": answer},
    ) as host:
        for server in host.status():
            print(f"{server.name}: {server.error or f'{server.tools} tools'}", file=sys.stderr)
        text = await LOOPS[vendor](host, model, [{"role": "user", "content": task}])
    if text is None:
        sys.exit(f"The model was still calling tools after {MAX_TURNS} turns.")
    print(text)


LOOPS = {"anthropic": with_anthropic, "openai": with_openai}

if len(sys.argv) != 4 or sys.argv[1] not in LOOPS:
    sys.exit("usage: agent.py anthropic|openai MODEL TASK")
asyncio.run(main(*sys.argv[1:]))
