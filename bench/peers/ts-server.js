// The official TypeScript SDK's server. On HTTP it builds a server for each request, so all that can be is made once.

import * as sdk from "@modelcontextprotocol/server";
import * as shared from "../shared/work.js";

const { adding, mode, seeded, work, z } = shared;
const [tools, resources] = [shared.tools(), shared.resources()];
const [answer, prompt] = z ? [z.object({ b: z.int() }), z.object({ text: z.string() })] : [];
const text = (text) => ({ type: "text", text });
const contents = (uri, text) => ({ contents: [{ uri: uri.href, text }] });
const result = (value) =>
  typeof value === "string"
    ? { content: [text(value)] }
    : { content: [text(JSON.stringify(value))], structuredContent: value };
if (!z)
  for (const key of ["inputSchema", "outputSchema"]) adding[key] = sdk.fromJsonSchema(adding[key]);

const extras = {
  templates(server) {
    for (const n of shared.range(shared.size)) {
      const template = new sdk.ResourceTemplate(`note://n${n}/{text}`, { list: undefined });
      server.registerResource(`n${n}`, template, {}, (uri, { text }) =>
        contents(uri, `note ${n} ${text}`),
      );
    }
  },
  prompt: (server) =>
    server.registerPrompt("review", { argsSchema: prompt }, (args) => ({
      messages: [{ role: "user", content: text(`Review ${args.text}`) }],
    })),
  image: (server) =>
    server.registerTool("image", {}, () => ({
      content: [{ type: "image", mimeType: "image/png", data: shared.picture.toString("base64") }],
    })),
  progress: (server) =>
    server.registerTool("progress", adding, async ({ a, b }, { mcpReq }) => {
      for (let progress = 1; progress <= 10; progress++) {
        const params = { progressToken: mcpReq._meta.progressToken, progress, total: 10 };
        await mcpReq.notify({ method: "notifications/progress", params });
      }
      return result({ result: a + b });
    }),
  ask: (server) =>
    server.registerTool("ask", seeded, ({ a }, { mcpReq }) => {
      const given = sdk.acceptedContent(mcpReq.inputResponses, "b", answer);
      if (given) return result({ result: a + given.b });
      const b = sdk.inputRequired.elicit({ message: "And b?", requestedSchema: answer });
      return sdk.inputRequired({ inputRequests: { b } });
    }),
  touch(server) {
    server.server.registerCapabilities({ resources: { subscribe: true } });
    server.registerTool("touch", adding, ({ a, b }) => {
      handler.notify.resourceUpdated("note://n0");
      return result({ result: a + b });
    });
  },
};

function build() {
  const server = new sdk.McpServer({ name: "ts", version: "1" });
  for (const [name, config, run] of tools)
    server.registerTool(name, config, async (args) => result(await run(args)));
  for (const [name, uri, text] of resources)
    server.registerResource(name, uri, {}, (uri) => contents(uri, text));
  extras[work]?.(server);
  return server;
}

let handler;
if (mode === "stdio") {
  (await import("@modelcontextprotocol/server/stdio")).serveStdio(build);
} else if (mode === "legacy") {
  // Sessions keep their server, which is faster than the default of none.
  const { NodeStreamableHTTPServerTransport } = await import("@modelcontextprotocol/node");
  const sessions = new Map();
  await shared.listen(async (request, response) => {
    let transport = sessions.get(request.headers["mcp-session-id"]);
    if (!transport) {
      transport = new NodeStreamableHTTPServerTransport({
        enableJsonResponse: true,
        sessionIdGenerator: () => crypto.randomUUID(),
        onsessioninitialized: (id) => sessions.set(id, transport),
      });
      await build().connect(transport);
    }
    await transport.handleRequest(request, response);
  });
} else {
  handler = sdk.createMcpHandler(build, { maxSubscriptions: 20_000 });
  await shared.listen((await import("@modelcontextprotocol/node")).toNodeHandler(handler));
}
