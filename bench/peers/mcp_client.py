"""The official Python SDK's client, or its group of sessions as a host."""

import rounds
import uvloop
from mcp import Client, ClientSessionGroup, StdioServerParameters


async def main():
    target = rounds.URL or StdioServerParameters(command=rounds.TARGET[0], args=rounds.TARGET[1:])
    async with ClientSessionGroup() if rounds.KIND == "host" else Client(target) as client:
        if rounds.KIND == "host":
            await client.connect_to_server(target)
        await rounds.serve(client.call_tool, "add")


uvloop.run(main())
