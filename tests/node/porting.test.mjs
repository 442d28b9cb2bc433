// A server for the official SDK, ported as docs/porting-node.md says, seen by the official client.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { script } from "./support.mjs";

const original = readFileSync(new URL("programs/official-server.mjs", import.meta.url), "utf8");
const ported = original
  .replace('"@modelcontextprotocol/server"', '"ferrule-mcp"')
  .replace(/^import { serveStdio }.*$/m, "")
  .replace("serveStdio(() => server);", "await server.run();");

async function observe(source) {
  const [command, ...args] = script(source);
  const client = new Client({ name: "observer", version: "1" });
  const cwd = new URL(".", import.meta.url).pathname;
  await client.connect(new StdioClientTransport({ command, args, cwd }));
  const complete = (ref, name) => client.complete({ ref, argument: { name, value: "t" } });
  try {
    const seen = [
      client.getServerVersion(),
      client.getInstructions(),
      await client.listTools(),
      await client.callTool({ name: "price", arguments: { item: "tea" } }),
      await client.callTool({ name: "shout", arguments: { word: "hey" } }),
      await client.callTool({ name: "closed" }, { onprogress() {} }),
      (await client.callTool({ name: "shout", arguments: {} })).isError,
      await client.listResources(),
      await client.listResourceTemplates(),
      await client.readResource({ uri: "shop://hours" }),
      await client.readResource({ uri: "shop://items/tea" }),
      await client.listPrompts(),
      await client.getPrompt({ name: "haggle", arguments: { item: "tea" } }),
      (await complete({ type: "ref/prompt", name: "haggle" }, "item")).completion.values,
      (await complete({ type: "ref/resource", uri: "shop://items/{name}" }, "name")).completion
        .values,
    ];
    // Ferrule leaves `$schema` out, since some hosts refuse it, and spells out `isError: false`.
    const same = (key, value) => key === "$schema" || (key === "isError" && !value);
    return JSON.parse(JSON.stringify(seen, (key, value) => (same(key, value) ? undefined : value)));
  } finally {
    await client.close();
  }
}

test("a ported server gives the same results", async () => {
  assert.doesNotMatch(ported, /@modelcontextprotocol/);
  const [before, after] = await Promise.all([observe(original), observe(ported)]);
  assert.deepEqual(after, before);
});
