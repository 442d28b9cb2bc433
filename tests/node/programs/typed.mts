// Compiled, never run: what the published types must accept and refuse.

import { createServer } from "node:http";
import { mcpTools } from "@anthropic-ai/sdk/helpers/beta/mcp";
import Fastify from "fastify";
import { Client, MCPError, ResourceTemplate, Server } from "ferrule-mcp";
import { z } from "zod";

await using server = new Server({ name: "typed" });

server.registerTool("zod", { inputSchema: z.object({ n: z.int() }) }, ({ n }) => n.toFixed());
// @ts-expect-error: a number has no such method
server.registerTool("zod", { inputSchema: z.object({ n: z.int() }) }, ({ n }) => n.trim());
server.registerTool("shape", { inputSchema: { s: z.string().optional() } }, ({ s }) => s?.trim());
// @ts-expect-error: it may be absent
server.registerTool("shape", { inputSchema: { s: z.string().optional() } }, ({ s }) => s.trim());
server.registerTool(
  "json",
  {
    inputSchema: {
      type: "object",
      properties: { tags: { type: "array", items: { type: "string" } }, n: { type: "integer" } },
      required: ["tags"],
    },
  },
  ({ tags, n = 0 }) => tags[n]?.trim(),
);
server.registerTool("out", { outputSchema: z.object({ n: z.int() }) }, async () => ({ n: 1 }));
// @ts-expect-error: it does not fit the output schema
server.registerTool("out", { outputSchema: z.object({ n: z.int() }) }, () => ({ n: "1" }));
server.registerTool("ask", {}, async (ctx) => {
  const answer = await ctx.elicit("Name?", z.object({ name: z.string() }));
  // @ts-expect-error: the user may have declined
  answer.data.name;
  return answer.action === "accept" ? answer.data.name.trim() : "";
});
server.registerResource("a", "a://fixed", {}, (uri, ctx) => uri.href + ctx.requestId);
server.registerResource("b", "b://{id}", {}, (_uri, { id }, ctx) => `${id}${ctx.requestId}`);
server.registerResource("c", new ResourceTemplate("c://{id}"), {}, (_uri, { id }) => id);

createServer(server.nodeHandler());
Fastify().register(server.fastifyPlugin(), { prefix: "/agent" });

await using client = await Client.connect(server);
mcpTools((await client.listTools()).tools, client);
await client.ping().catch((error: unknown) => error instanceof MCPError && error.code.toFixed());
// @ts-expect-error: what only the package uses is not in its types
client.handle;
