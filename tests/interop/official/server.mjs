// A small server on an official TypeScript SDK: server.mjs <1|2> <stdio|PORT>.
// The first major version also serves HTTP+SSE at /sse.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { z } from "zod";

const [major, where] = process.argv.slice(2);
const text = (value) => ({ content: [{ type: "text", text: String(value) }] });
const listen = (handler) => createServer(handler).listen(Number(where), "127.0.0.1");

function build(McpServer, requestOf) {
  const server = new McpServer({ name: "official", version: "1" });
  server.registerTool(
    "add",
    {
      inputSchema: z.object({ a: z.int(), b: z.int() }),
      outputSchema: z.object({ result: z.int() }),
    },
    ({ a, b }) => ({ ...text(a + b), structuredContent: { result: a + b } }),
  );
  server.registerTool("fail", {}, () => ({ ...text("refused"), isError: true }));
  server.registerTool("progress", {}, async (context) => {
    const { meta, notify } = requestOf(context);
    for (const progress of [1, 2, 3]) {
      await notify({
        method: "notifications/progress",
        params: { progressToken: meta.progressToken, progress },
      });
    }
    return text("done");
  });
  server.registerResource("text", "official://text", {}, (uri) => ({
    contents: [{ uri: uri.href, text: "hello" }],
  }));
  server.registerPrompt("greet", {}, () => ({
    messages: [{ role: "user", content: text("Hello!").content[0] }],
  }));
  return server;
}

async function secondMajor() {
  const { McpServer, createMcpHandler } = await import("@modelcontextprotocol/server");
  const factory = () =>
    build(McpServer, ({ mcpReq }) => ({ meta: mcpReq._meta, notify: mcpReq.notify }));
  if (where === "stdio")
    return (await import("@modelcontextprotocol/server/stdio")).serveStdio(factory);
  listen((await import("@modelcontextprotocol/node")).toNodeHandler(createMcpHandler(factory)));
}

async function firstMajor() {
  const load = (name) => import(`@modelcontextprotocol/sdk/server/${name}.js`);
  const { McpServer } = await load("mcp");
  const serve = (transport) =>
    build(McpServer, (extra) => ({ meta: extra._meta, notify: extra.sendNotification })).connect(
      transport,
    );
  if (where === "stdio") return serve(new (await load("stdio")).StdioServerTransport());

  const { StreamableHTTPServerTransport } = await load("streamableHttp");
  const { SSEServerTransport } = await load("sse");
  const sessions = new Map();
  listen(async (request, response) => {
    const url = new URL(request.url, "http://127.0.0.1");
    if (url.pathname === "/messages") {
      return sessions.get(url.searchParams.get("sessionId")).handlePostMessage(request, response);
    }
    if (url.pathname === "/sse") {
      if (request.method !== "GET") return response.writeHead(405).end();
      const transport = new SSEServerTransport("/messages", response);
      sessions.set(transport.sessionId, transport);
      return serve(transport);
    }
    let transport = sessions.get(request.headers["mcp-session-id"]);
    if (!transport) {
      const onsessioninitialized = (id) => sessions.set(id, transport);
      transport = new StreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        onsessioninitialized,
      });
      await serve(transport);
    }
    return transport.handleRequest(request, response);
  });
}

await (major === "2" ? secondMajor() : firstMajor());
