// Resources, prompts, completion, questions, tasks and custom methods, in both eras.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { completable, ResourceTemplate } from "ferrule-mcp";
import { z } from "zod";
import { call, connect, ERAS, eventually, newServer, textOf } from "./support.mjs";

const starting = (words) => (value) => words.filter((word) => word.startsWith(value));

for (const protocol of ERAS) {
  test(`${protocol}: resources are text, bytes or JSON, and URIs stay as written`, async (t) => {
    const server = newServer();
    server.registerResource("me", "users/me", {}, (uri) => uri.href);
    server.registerResource("raw", "data://raw", {}, () => Uint8Array.of(1, 2, 3));
    server.registerResource("note", "note://x/{id}", {}, (uri, { id }) => [uri.pathname, id]);
    const client = await connect(t, server, { protocol });
    const read = async (uri) => (await client.readResource({ uri })).contents[0];
    assert.equal((await read("users/me")).text, "users/me");
    assert.equal((await read("data://raw")).blob, "AQID");
    assert.deepEqual(JSON.parse((await read("note://x/a%20b")).text), ["/a%20b", "a b"]);
    await assert.rejects(read("note://elsewhere"), { name: "MCPError" });
  });

  test(`${protocol}: a template lists and completes its resources`, async (t) => {
    const server = newServer({ pageSize: 1 });
    for (const name of ["a", "b"]) server.registerResource(name, `fixed://${name}`, {}, () => "");
    const template = new ResourceTemplate("user://{name}", {
      list: () => ({ resources: [{ name: "ann", uri: "user://ann" }] }),
      complete: { name: starting(["ann", "bob"]) },
    });
    server.registerResource("user", template, {}, (_uri, { name }) => name);
    const client = await connect(t, server, { protocol });
    const names = (await client.listResources()).resources.map(({ name }) => name);
    assert.deepEqual(names, ["a", "b", "ann"]);
    const { completion } = await client.complete({
      ref: { type: "ref/resource", uri: "user://{name}" },
      argument: { name: "name", value: "b" },
    });
    assert.deepEqual(completion.values, ["bob"]);
  });

  test(`${protocol}: a prompt's arguments are listed, checked and completed`, async (t) => {
    const server = newServer();
    const language = completable(z.enum(["c", "rust"]), starting(["c", "rust"]));
    const argsSchema = z.object({ language, tone: z.string().optional() });
    server.registerPrompt("review", { argsSchema }, ({ language }) => `Review ${language}`);
    const client = await connect(t, server, { protocol });
    assert.deepEqual((await client.listPrompts()).prompts[0].arguments, [
      { name: "language", required: true },
      { name: "tone", required: false },
    ]);
    const get = (language) => client.getPrompt({ name: "review", arguments: { language } });
    assert.equal((await get("c")).messages[0].content.text, "Review c");
    await assert.rejects(get("go"), { code: -32602, message: /language/ });
    const { completion } = await client.complete({
      ref: { type: "ref/prompt", name: "review" },
      argument: { name: "language", value: "r" },
    });
    assert.deepEqual(completion.values, ["rust"]);
  });

  test(`${protocol}: the code before each question runs once`, async (t) => {
    const server = newServer();
    let runs = 0;
    server.registerTool("ask", {}, async (ctx) => {
      runs++;
      const { data } = await ctx.elicit("Age?", z.object({ age: z.int() }));
      const sampled = await ctx.sample({ messages: [], maxTokens: 1 });
      const visit = await ctx.elicitUrl("Sign in", "https://example.com/in");
      return [data.age, sampled.model, (await ctx.listRoots()).roots[0].uri, visit.action];
    });
    const client = await connect(t, server, {
      protocol,
      roots: [{ uri: "file:///work-tree" }],
      onElicit: async ({ url }) =>
        url ? { action: "decline" } : { action: "accept", content: { age: 7 } },
      onSample: () => ({ role: "assistant", model: "m", content: { type: "text", text: "" } }),
    });
    const { structuredContent } = await call(client, "ask");
    assert.deepEqual(
      [structuredContent.result, runs],
      [[7, "m", "file:///work-tree", "decline"], 1],
    );
  });

  test(`${protocol}: asking a client that cannot answer fails with -32021`, async (t) => {
    const server = newServer();
    server.registerTool("ask", {}, (ctx) => ctx.confirm("Sure?").catch(({ code }) => code));
    assert.equal(await textOf(await connect(t, server, { protocol }), "ask"), "-32021");
  });

  test(`${protocol}: progress and logs arrive in order, before the result`, async (t) => {
    const server = newServer();
    server.registerTool("work", {}, (ctx) => {
      ctx.reportProgress(1, 2, "half");
      ctx.debug("unwanted");
      ctx.warning({ disk: "low" });
      ctx.reportProgress(2);
      return "done";
    });
    const seen = [];
    const onNotification = ({ params }) => seen.push(params.data);
    const client = await connect(t, server, { protocol, logLevel: "info", onNotification });
    await call(client, "work", {}, { onProgress: ({ progress }) => seen.push(progress) });
    assert.deepEqual(seen, [1, { disk: "low" }, 2]);
  });

  test(`${protocol}: custom requests and notifications reach their handlers`, async (t) => {
    const server = newServer();
    let heard;
    server.registerMethod("acme/double", ({ n }, ctx) => ({ n: n * 2, tag: ctx.meta.tag }));
    server.registerMethod("notifications/acme", ({ word }) => {
      heard = word;
    });
    const client = await connect(t, server, { protocol });
    const { n, tag } = await client.request("acme/double", { n: 2 }, { meta: { tag: "t" } });
    assert.deepEqual([n, tag], [4, "t"]);
    await client.notify("notifications/acme", { word: "hi" });
    await eventually(() => heard === "hi");
  });
}

test("a task is awaited by an ordinary call, or handed back and cancelled", async (t) => {
  const server = newServer();
  let aborted = false;
  server.registerTool("quick", { task: "required" }, async () => "done");
  server.registerTool("endless", { task: "required" }, async ({ signal }) => {
    await once(signal, "abort");
    aborted = true;
  });
  const client = await connect(t, server);
  assert.equal(await textOf(client, "quick"), "done");
  const quick = await client.startTask({ name: "quick" });
  assert.equal((await quick.result()).content[0].text, "done");
  const { taskId } = await client.startTask({ name: "endless" });
  assert.equal((await client.getTask(taskId)).status, "working");
  await client.cancelTask(taskId);
  await eventually(() => aborted);
});

test("a thousand parked handlers slow no call, and all end when their questions expire", async (t) => {
  const server = newServer({ questionTimeout: 3000 });
  let [asked, ended] = [0, 0];
  server.registerTool("ask", {}, (ctx) => ctx.confirm("Sure?").finally(() => ended++));
  server.registerTool("quick", {}, () => "quick");
  const onElicit = () => new Promise(() => asked++);
  const client = await connect(t, server, { onElicit });
  for (let n = 0; n < 1000; n++) call(client, "ask").catch(() => undefined);
  await eventually(() => asked === 1000);
  assert.equal(await textOf(client, "quick"), "quick");
  await eventually(() => ended === 1000 && server.stats().parked === 0);
});
