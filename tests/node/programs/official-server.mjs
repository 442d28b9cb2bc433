// A server for the official TypeScript SDK. The porting test runs it as it is, and then with other
// imports and another last line.

import { completable, McpServer, ResourceTemplate } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const server = new McpServer({ name: "shop", version: "1.2.3" }, { instructions: "Buy things." });
const text = (text) => ({ content: [{ type: "text", text }] });

server.registerTool(
  "price",
  {
    title: "Price",
    description: "What an order costs.",
    inputSchema: z.object({ item: z.string().describe("Its name"), count: z.number().default(1) }),
    outputSchema: z.object({ total: z.number() }),
    annotations: { readOnlyHint: true },
  },
  async ({ item, count }) => ({
    ...text(`${count} ${item}`),
    structuredContent: { total: count * 2.5 },
  }),
);

server.registerTool("shout", { inputSchema: { word: z.string() } }, ({ word }) =>
  text(word.toUpperCase()),
);

server.registerTool("closed", {}, async (ctx) => {
  const { method, _meta, notify } = ctx.mcpReq;
  const params = { progressToken: _meta.progressToken, progress: 1 };
  await notify({ method: "notifications/progress", params });
  return { ...text(`no ${method} today`), isError: true };
});

server.registerTool("hidden", {}, () => text("hidden")).disable();

server.registerResource("hours", "shop://hours", { mimeType: "text/plain" }, (uri) => ({
  contents: [{ uri: uri.href, text: "9 to 5" }],
}));

server.registerResource(
  "item",
  new ResourceTemplate("shop://items/{name}", {
    list: () => ({ resources: [{ uri: "shop://items/tea", name: "tea" }] }),
    complete: { name: () => ["tea"] },
  }),
  { description: "One item." },
  (uri, { name }) => ({ contents: [{ uri: uri.href, text: `All about ${name}` }] }),
);

server.registerPrompt(
  "haggle",
  { argsSchema: z.object({ item: completable(z.string(), (start) => [`${start}ea`]) }) },
  ({ item }) => ({
    messages: [{ role: "user", content: { type: "text", text: `Cheaper ${item}?` } }],
  }),
);

serveStdio(() => server);
