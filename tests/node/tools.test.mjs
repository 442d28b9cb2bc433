// Tools: schemas, what a handler may return or throw, and changing them at run time.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { type } from "arktype";
import { image, MCPError, Server, ToolError, withJsonSchema } from "ferrule-mcp";
import { z } from "zod";
import { z as zod3 } from "zod/v3";
import { call, connect, ERAS, eventually, failureOf, newServer, textOf } from "./support.mjs";

const PAIR = {
  type: "object",
  properties: { a: { type: "integer" }, b: { type: "integer" } },
  required: ["a", "b"],
};
const SCHEMAS = {
  Zod: z.object({ a: z.int(), b: z.int() }),
  "an asynchronous schema": z.object({ a: z.int(), b: z.int() }).refine(async () => true),
  "an object of schemas": { a: z.int(), b: z.int() },
  ArkType: type({ a: "number.integer", b: "number.integer" }),
  "Zod 3": withJsonSchema(zod3.object({ a: zod3.number(), b: zod3.number() }), PAIR),
  "JSON Schema": PAIR,
};

for (const [name, inputSchema] of Object.entries(SCHEMAS)) {
  test(`arguments are published, checked and repaired with ${name}`, async (t) => {
    const server = newServer();
    server.registerTool("add", { inputSchema }, ({ a, b }) => a + b);
    const client = await connect(t, server);
    const [{ inputSchema: published }] = (await client.listTools()).tools;
    assert.deepEqual(published.required, ["a", "b"]);
    assert.equal(published.$schema, undefined);
    assert.equal(await textOf(client, "add", { a: 1, b: 2 }), "3");
    assert.equal(await textOf(client, "add", { a: "1", b: 2 }), "3");
    assert.match(await failureOf(client, "add", { a: 1, b: "two" }), /\bb\b.*(number|integer)/);
  });
}

test("a string parameter keeps text that looks like JSON, and strictness repairs nothing", async (t) => {
  const server = newServer({ strictArguments: true });
  server.registerTool("kind", { inputSchema: { s: z.string(), n: z.int().default(1) } }, (a) => a);
  const client = await connect(t, server);
  const { structuredContent } = await call(client, "kind", { s: "[1]" });
  assert.deepEqual(structuredContent, { s: "[1]", n: 1 });
  assert.match(await failureOf(client, "kind", { s: "", n: "2" }), /n: /);
});

test("a schema that cannot describe itself is refused with the way out", () => {
  const config = { inputSchema: zod3.object({}) };
  assert.throws(() => newServer().registerTool("t", config, () => ""), /withJsonSchema/);
});

test("an unknown option is refused by name", () => {
  assert.throws(() => new Server({ name: "s", colour: 1 }), { kind: "invalid", message: /colour/ });
  assert.throws(() => newServer().registerTool("t", { retries: 1 }, () => ""), /retries/);
});

const text = (text) => [{ type: "text", text }];
const RETURNS = [
  ["a string is text", "hi", { content: text("hi") }],
  ["nothing is no content", undefined, { content: [] }],
  ["a number is wrapped", 3, { content: text("3"), structuredContent: { result: 3 } }],
  ["an array is wrapped", [1], { content: text("[1]"), structuredContent: { result: [1] } }],
  ["an object is structured", { a: 1 }, { content: text('{"a":1}'), structuredContent: { a: 1 } }],
  ["a whole result passes", { content: text("x"), isError: true }],
  [
    "an object that only resembles a result is data",
    { content: "text", truncated: true },
    {
      content: text('{"content":"text","truncated":true}'),
      structuredContent: { content: "text", truncated: true },
    },
  ],
  [
    "blocks pass",
    ["look", image(Buffer.from("-abc").subarray(1), "image/png")],
    { content: [...text("look"), { type: "image", data: "YWJj", mimeType: "image/png" }] },
  ],
  [
    "a block that was changed goes as it now is",
    Object.assign(image(Buffer.from("abc"), "image/png"), { data: 'a"b', _meta: { a: 1 } }),
    { content: [{ type: "image", data: 'a"b', mimeType: "image/png", _meta: { a: 1 } }] },
  ],
];

for (const [sentence, value, expected = value] of RETURNS) {
  test(`of a tool's return values, ${sentence}`, async (t) => {
    const server = newServer();
    server.registerTool("now", {}, () => value);
    server.registerTool("later", {}, async () => value);
    const client = await connect(t, server);
    for (const name of ["now", "later"]) {
      const { content, structuredContent, isError } = await call(client, name);
      assert.deepEqual(
        { content, structuredContent, isError: isError || undefined },
        { structuredContent: undefined, isError: undefined, ...expected },
      );
    }
  });
}

for (const outputSchema of [SCHEMAS.Zod, PAIR]) {
  test(`an output schema in ${outputSchema === PAIR ? "JSON" : "Zod"} is enforced`, async (t) => {
    const server = newServer();
    server.registerTool("give", { inputSchema: { v: z.any() }, outputSchema }, ({ v }) => v);
    const client = await connect(t, server, { checkOutput: false });
    const pair = { a: 1, b: 2 };
    for (const v of [pair, { content: text("pair"), structuredContent: pair }]) {
      assert.deepEqual((await call(client, "give", { v })).structuredContent, pair);
    }
    for (const v of [{ a: 1 }, { content: [], structuredContent: {} }, { content: text("x") }]) {
      await failureOf(client, "give", { v });
    }
    const v = { content: text("no luck"), isError: true };
    assert.equal(await failureOf(client, "give", { v }), "no luck");
  });
}

test("an output schema that is no object is wrapped for legacy clients only", async (t) => {
  const server = newServer();
  server.registerTool("list", { outputSchema: z.array(z.int()) }, () => [1]);
  const results = ERAS.map(async (protocol) =>
    call(await connect(t, server, { protocol }), "list"),
  );
  const [modern, legacy] = await Promise.all(results);
  assert.deepEqual([modern.structuredContent, legacy.structuredContent], [[1], { result: [1] }]);
});

class QuotaError extends Error {}

function throwing(options) {
  const server = newServer(options);
  const errors = {
    tool: new ToolError("try later"),
    rpc: new MCPError(42, "custom", { why: 1 }),
    quota: new QuotaError("over quota"),
    other: new RangeError("the key is 12345"),
    string: "the key is 12345",
  };
  for (const [name, error] of Object.entries(errors)) {
    server.registerTool(name, {}, () => Promise.reject(error));
  }
  return { server, errors };
}

test("deliberate errors reach the caller", async (t) => {
  const client = await connect(t, throwing().server);
  assert.equal(await failureOf(client, "tool"), "try later");
  await assert.rejects(call(client, "rpc"), { name: "MCPError", code: 42, data: { why: 1 } });
  await assert.rejects(call(client, "absent"), { code: -32602 });
});

test("any other exception shows its type, is logged, and is the cause in process", async (t) => {
  const { server, errors } = throwing();
  const client = await connect(t, server);
  const result = await call(client, "other");
  assert.match(result.content[0].text, /RangeError/);
  assert.doesNotMatch(JSON.stringify([result, await call(client, "string")]), /key is/);
  assert.equal(result.cause, errors.other);
  await eventually(() => server.logged.some(({ message }) => /12345.*tools\.test/s.test(message)));
});

test("an exception in a resource is the cause of the error in process, shown or not", async (t) => {
  for (const showErrors of [false, true]) {
    const [server, cause] = [newServer({ showErrors }), new RangeError("no")];
    server.registerResource("note", "note://1", {}, () => Promise.reject(cause));
    await assert.rejects((await connect(t, server)).readResource({ uri: "note://1" }), { cause });
  }
});

test("showErrors reveals the listed classes only", async (t) => {
  const client = await connect(t, throwing({ showErrors: [QuotaError] }).server);
  assert.match(await failureOf(client, "quota"), /over quota/);
  assert.doesNotMatch(await failureOf(client, "other"), /key is/);
});

test("a timeout is answered and aborts the handler's signal", async (t) => {
  const server = newServer();
  let seen;
  server.registerTool("wait", { timeout: 50 }, async (ctx) => {
    await once(ctx.signal, "abort");
    seen = [ctx.cancelled, ctx.request.name];
    ctx.info("too late");
  });
  assert.match(await failureOf(await connect(t, server), "wait"), /time/i);
  await eventually(() => seen);
  assert.deepEqual(seen, [true, "wait"]);
});

for (const protocol of ERAS) {
  test(`a registration's changes reach a ${protocol} listener`, async (t) => {
    const server = newServer();
    const tool = server.registerTool("a", { description: "one" }, () => "first");
    server.registerTool("taken", {}, () => "");
    const client = await connect(t, server, { protocol });
    const changes = (await client.listen({ toolsListChanged: true }))[Symbol.asyncIterator]();
    const names = async () => (await client.listTools()).tools.map(({ name }) => name).sort();

    tool.disable();
    assert.equal((await changes.next()).value.method, "notifications/tools/list_changed");
    assert.deepEqual(await names(), ["taken"]);
    tool.enable();
    tool.update({ callback: () => "second" });
    assert.equal(await textOf(client, "a"), "second");
    assert.throws(() => tool.update({ name: "taken" }), /taken/);
    tool.update({ name: "b" });
    assert.deepEqual(await names(), ["b", "taken"]);
    tool.remove();
    assert.deepEqual(await names(), ["taken"]);
  });
}
