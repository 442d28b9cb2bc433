// A server and its client in one file, for a freshly installed package. Prints 3.

const { Client, Server } = require("ferrule-mcp");

async function main() {
  if (process.argv[2] === "serve") {
    const server = new Server({ name: "installed" });
    server.registerTool("add", { inputSchema: { type: "object" } }, ({ a, b }) => a + b);
    return server.run();
  }
  const client = await Client.connect([process.execPath, process.argv[1], "serve"]);
  console.log((await client.callTool({ name: "add", arguments: { a: 1, b: 2 } })).content[0].text);
  await client.close();
}

main();
