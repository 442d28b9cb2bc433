// Auth, guards, middleware, audit and metrics, as Node spells them.

import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { inspect } from "node:util";
import { AuthError, Client, confine, ResourceTemplate, ToolError } from "ferrule-mcp";
import {
  call,
  connect,
  eventually,
  failureOf,
  folder,
  newServer,
  serve,
  textOf,
} from "./support.mjs";

test("tokens name the caller, and scopes hide what is not theirs", async (t) => {
  const tokens = { secretAnn: "ann", secretRoot: { subject: "root", scopes: ["admin"] } };
  const server = newServer({ auth: { tokens } });
  server.registerTool("who", {}, (ctx) => `${ctx.principal.subject} ${ctx.headers["x-mark"]}`);
  server.registerTool("wipe", { scopes: ["admin"] }, () => "wiped");
  const list = () => ({ resources: [{ name: "key", uri: "vault://key" }] });
  const vault = new ResourceTemplate("vault://{name}", { list });
  server.registerResource("vault", vault, { scopes: ["admin"] }, () => "");
  const url = await serve(t, server);

  await assert.rejects(Client.connect(url), AuthError);
  const ann = await connect(t, url, { auth: { token: "secretAnn" } });
  const root = await connect(t, { url, headers: { Authorization: "Bearer secretRoot" } });
  assert.equal(await textOf(ann, "who", {}, { headers: { "X-Mark": "m" } }), "ann m");
  const sizes = async (client) => [
    (await client.listTools()).tools.length,
    (await client.listResources()).resources.length,
  ];
  assert.deepEqual(await sizes(ann), [1, 0]);
  assert.deepEqual(await sizes(root), [2, 1]);
  await assert.rejects(call(ann, "wipe"), /admin/);
  const printed = inspect([server, ann, root], { depth: null, showHidden: true, getters: true });
  assert.doesNotMatch(printed, /secret/);
});

test("callbacks verify tokens and supply them", async (t) => {
  const verify = async (token) => (token === "fresh" ? { subject: "ann" } : undefined);
  const server = newServer({ auth: { verify } });
  server.registerTool("who", {}, ({ principal }) => principal.subject);
  const tokenCallback = async ({ rejected }) => (rejected ? "fresh" : "stale");
  const client = await connect(t, await serve(t, server), { auth: { tokenCallback } });
  assert.equal(await textOf(client, "who"), "ann");
});

test("a verifier that throws refuses the caller, and its token stays out of the log", async (t) => {
  const report = t.mock.method(console, "error", () => undefined);
  const verify = (token) => Promise.reject(new RangeError(`no such token: ${token}`));
  const server = newServer({ auth: { verify } });
  await assert.rejects(Client.connect(await serve(t, server), { auth: { token: "marked" } }));
  const log = inspect([report.mock.calls.map((call) => call.arguments), server.logged]);
  assert.match(log, /RangeError.*production\.test/s);
  assert.doesNotMatch(log, /marked/);
});

test("servers that share a store announce each other's changes", async (t) => {
  const [one, other] = [1, 2].map(() => newServer({ store: "memory:node", storePrefix: "test" }));
  const uri = "note://shared";
  for (const server of [one, other]) server.registerResource("note", uri, {}, () => "");
  await serve(t, other);
  const client = await connect(t, await serve(t, one));
  const changes = await client.listen({ resourceSubscriptions: [uri] });
  let heard;
  changes[Symbol.asyncIterator]()
    .next()
    .then(({ value }) => (heard = value));
  // A replica joins the store in the background, so the first announcements may be too early.
  await eventually(() => other.notifyResourceUpdated(uri) ?? heard);
  assert.equal(heard.params.uri, uri);
});

test("listening beyond loopback without auth is refused", async () => {
  await assert.rejects(newServer().listen({ host: "0.0.0.0", port: 0 }), /allow_anonymous/);
});

test("each guard is one option", async (t) => {
  const server = newServer();
  let runs = 0;
  const count = () => `${++runs}`;
  server.registerTool("cached", { cacheTtl: 600_000 }, count);
  server.registerTool("limited", { rateLimit: { calls: 1, per: 600_000 } }, count);
  server.registerTool("confirmed", { confirm: "Really?" }, count);
  server.registerTool("long", { maxResultSize: 1000 }, () => "x".repeat(50_000));
  const asked = [];
  const onElicit = ({ message }) => asked.push(message) && { action: "decline" };
  const client = await connect(t, server, { onElicit });

  for (const name of ["cached", "cached", "limited"]) await call(client, name);
  const refusal = await call(client, "limited").then(JSON.stringify, String);
  assert.match(refusal, /rate_limit/);
  await failureOf(client, "confirmed");
  assert.match(asked[0], /Really\?/);
  assert.equal(runs, 2);
  assert.ok(JSON.stringify(await call(client, "long")).length < 2000);
});

test("middleware nests, changes and refuses requests, and its context reaches the tool", async (t) => {
  const storage = new AsyncLocalStorage();
  const server = newServer();
  const order = [];
  server.registerTool("see", { inputSchema: { type: "object" } }, async ({ word }) => {
    return `${word} ${storage.getStore()}`;
  });
  server.use(async ({ method, params }, next) => {
    if (method !== "tools/call") return next();
    if (params.arguments.word === "no") throw new ToolError("not that word");
    order.push("outer");
    await storage.run(params.arguments.word, next);
  });
  server.use(async ({ method, params }, next) => {
    if (method !== "tools/call") return next();
    order.push("inner");
    const { content, ...rest } = await next({ ...params, arguments: { word: "changed" } });
    return { ...rest, content: [{ type: "text", text: `${content[0].text}!` }] };
  });
  const client = await connect(t, server);
  assert.equal(await textOf(client, "see", { word: "a" }), "changed a!");
  assert.deepEqual(order, ["outer", "inner"]);
  assert.equal(await failureOf(client, "see", { word: "no" }), "not that word");
});

test("one call's enterWith does not reach the next", async (t) => {
  const storage = new AsyncLocalStorage();
  const server = newServer();
  server.registerTool("enter", {}, () => {
    const before = storage.getStore();
    storage.enterWith("leaked");
    return before;
  });
  const client = await connect(t, await storage.run("started", () => serve(t, server)));
  const seen = await Promise.all([1, 2, 3].map(() => textOf(client, "enter")));
  assert.deepEqual(seen, ["started", "started", "started"]);
});

test("calls are audited without their arguments, and counted", async (t) => {
  const records = [];
  const server = newServer({ audit: (record) => records.push(record), metricsPath: "/metrics" });
  server.registerTool("note", { inputSchema: { type: "object" } }, () => "ok");
  server.registerRoute("/hello", {}, ({ query }) => ({ status: 201, body: query }));
  const url = await serve(t, server);
  await call(await connect(t, url), "note", { text: "private" });
  await eventually(() => records.length);
  assert.match(JSON.stringify(records), /"note"/);
  assert.doesNotMatch(JSON.stringify(records), /private/);
  assert.match(JSON.stringify(server.metrics()), /"note"/);
  assert.match(server.prometheus(), /"note".* 1$/m);
  assert.match(await (await fetch(new URL("/metrics", url))).text(), /"note"/);
  const hello = await fetch(new URL("/hello?a=1", url));
  assert.deepEqual([hello.status, await hello.text()], [201, "a=1"]);
});

test("confine keeps a path inside its folder", (t) => {
  const root = join(folder(t), "data");
  for (const path of [root, `${root}-old`]) mkdirSync(path);
  symlinkSync(`${root}-old`, join(root, "link"));
  assert.equal(confine(root, "new.txt"), join(root, "new.txt"));
  for (const path of ["../data-old", `${root}-old`, "link/x"]) {
    assert.throws(() => confine(root, path), ToolError);
  }
});
