// The Vercel AI SDK, Anthropic's SDK and OpenTelemetry, each the real package.

import assert from "node:assert/strict";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import Anthropic from "@anthropic-ai/sdk";
import { mcpTools } from "@anthropic-ai/sdk/helpers/beta/mcp";
import { trace } from "@opentelemetry/api";
import {
  InMemorySpanExporter,
  NodeTracerProvider,
  SimpleSpanProcessor,
} from "@opentelemetry/sdk-trace-node";
import { generateText, stepCountIs } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { image, ToolError } from "ferrule-mcp";
import { aiTools } from "ferrule-mcp/ai";
import { z } from "zod";
import { call, connect, newServer, serve, serveHttp } from "./support.mjs";

function calculator() {
  const server = newServer();
  const inputSchema = z.object({ a: z.int(), b: z.int() });
  server.registerTool("add", { description: "Add.", inputSchema }, ({ a, b }) => a + b);
  server.registerTool("draw", {}, () => image(Buffer.from("abc"), "image/png"));
  server.registerTool("refuse", {}, () => Promise.reject(new ToolError("not today")));
  return server;
}

test("the AI SDK runs our tools, and its model sees text, images and errors", async (t) => {
  const usage = { inputTokens: {}, outputTokens: {} };
  const input = '{"a":1,"b":2}';
  const uses = ["add", "draw", "refuse"].map((toolName) => {
    return { type: "tool-call", toolCallId: toolName, toolName, input };
  });
  const turns = [
    { content: uses, finishReason: { unified: "tool-calls" }, usage, warnings: [] },
    {
      content: [{ type: "text", text: "Three." }],
      finishReason: { unified: "stop" },
      usage,
      warnings: [],
    },
  ];
  const model = new MockLanguageModelV3({ doGenerate: async () => turns.shift() });
  const tools = await aiTools(await connect(t, calculator()));
  const { text } = await generateText({ model, tools, prompt: "Go.", stopWhen: stepCountIs(2) });
  assert.equal(text, "Three.");
  const [first, second] = model.doGenerateCalls;
  assert.deepEqual(first.tools[0].inputSchema.required, ["a", "b"]);
  assert.deepEqual(
    second.prompt.at(-1).content.map(({ output }) => output),
    [
      { type: "content", value: [{ type: "text", text: "3" }] },
      { type: "content", value: [{ type: "image-data", data: "YWJj", mediaType: "image/png" }] },
      { type: "error-text", value: "not today" },
    ],
  );
});

test("Anthropic's mcpTools takes our client as it is", async (t) => {
  const requests = [];
  const turns = [
    {
      stop_reason: "tool_use",
      content: [{ type: "tool_use", id: "1", name: "add", input: { a: 1, b: 2 } }],
    },
    { stop_reason: "end_turn", content: [{ type: "text", text: "Three." }] },
  ];
  const api = createServer(async (request, response) => {
    requests.push(await json(request));
    response.setHeader("content-type", "application/json");
    response.end(
      JSON.stringify({ type: "message", role: "assistant", usage: {}, ...turns.shift() }),
    );
  });
  const anthropic = new Anthropic({
    apiKey: "none",
    authToken: null,
    baseURL: await serveHttp(t, api),
  });
  const client = await connect(t, calculator());
  const answer = await anthropic.beta.messages.toolRunner({
    model: "scripted",
    max_tokens: 10,
    messages: [{ role: "user", content: "Go." }],
    tools: mcpTools((await client.listTools()).tools, client),
  });
  assert.equal(answer.content[0].text, "Three.");
  assert.equal(requests[1].messages.at(-1).content[0].content[0].text, "3");
});

test("a trace runs from the caller through the wire into the handler", async (t) => {
  const exporter = new InMemorySpanExporter();
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
  const server = calculator();
  server.registerTool("work", {}, async () => {
    await null;
    trace.getTracer("test").startSpan("inside").end();
    throw new RangeError("the key is 12345");
  });
  await call(await connect(t, await serve(t, server)), "work");

  const [inside, handler, request, ...others] = exporter.getFinishedSpans();
  assert.deepEqual(
    [handler.name, request.name, others],
    ["tools/call work", "tools/call work", []],
  );
  assert.equal(inside.parentSpanContext.spanId, handler.spanContext().spanId);
  assert.equal(handler.parentSpanContext.spanId, request.spanContext().spanId);
  assert.equal(handler.attributes["error.type"], "RangeError");
  assert.doesNotMatch(
    JSON.stringify([handler.attributes, handler.status, handler.events]),
    /key is/,
  );
  assert.equal(request.attributes["gen_ai.operation.name"], "execute_tool");
  await (await connect(t, server)).listTools();
  assert.equal(exporter.getFinishedSpans().at(-1).name, "tools/list");
});
