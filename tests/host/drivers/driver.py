"""A host on the config in the first argument. Each line of input, `ID TOOL ARGUMENTS`, is a call; they run together.

The tool `status` stands for the host's status. Each answer is a line `{"id", "result"}` or `{"id", "error"}`.
"""

import asyncio
import json
import sys

from ferrule import FerruleError, Host


async def answer(host, id, tool, arguments):
    try:
        if tool == "status":
            outcome = {"result": host.status()}
        else:
            outcome = {"result": await host.call_tool(tool, json.loads(arguments))}
    except FerruleError as error:
        outcome = {"error": {"message": str(error), "delivery": error.delivery}}
    print(json.dumps({"id": int(id), **outcome}), flush=True)


async def main():
    async with Host.from_config(sys.argv[1]) as host:
        calls = []
        while line := await asyncio.to_thread(sys.stdin.readline):
            calls.append(asyncio.create_task(answer(host, *line.split(" ", 2))))
        await asyncio.gather(*calls)


asyncio.run(main())
