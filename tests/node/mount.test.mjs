// The endpoint inside other web frameworks.

import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { once } from "node:events";
import { createServer } from "node:http";
import http2 from "node:http2";
import { test } from "node:test";
import { createAdaptorServer } from "@hono/node-server";
import express from "express";
import Fastify from "fastify";
import { Hono } from "hono";
import { call, connect, ERAS, eventually, newServer, serveHttp, textOf } from "./support.mjs";

const storage = new AsyncLocalStorage();

// Each serves /agent/mcp, behind middleware that puts the `x-user` header into `storage`.
const APPS = {
  "node:http"(server) {
    const handle = server.nodeHandler({ prefix: "/agent" });
    return createServer((req, res) => storage.run(req.headers["x-user"], handle, req, res));
  },
  Express: (server, ...parsers) => {
    const app = express().use((req, _res, next) => storage.run(req.get("x-user"), next));
    return createServer(app.use("/agent", ...parsers, server.nodeHandler()));
  },
  "Express after express.json()": (server) => APPS.Express(server, express.json()),
  async Fastify(server) {
    const app = Fastify();
    app.addHook("onRequest", (req, _reply, done) => storage.run(req.headers["x-user"], done));
    await app.register(server.fastifyPlugin(), { prefix: "/agent" }).ready();
    return app.server;
  },
  Hono(server) {
    const handle = server.fetchHandler({ prefix: "/agent" });
    const app = new Hono().use((c, next) => storage.run(c.req.header("x-user"), next));
    app.all("/agent/*", (c) => handle(c.req.raw, c.env));
    return createAdaptorServer({ fetch: app.fetch, overrideGlobalObjects: false });
  },
};

const INITIALIZE = JSON.stringify({
  jsonrpc: "2.0",
  id: 1,
  method: "initialize",
  params: { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "c" } },
});

const post = (body, headers) => ({
  method: "POST",
  body,
  headers: { "content-type": "application/json", ...headers },
});

for (const [name, build] of Object.entries(APPS)) {
  const mount = async (t, server) => `${await serveHttp(t, await build(server))}/agent/mcp`;

  for (const protocol of ERAS) {
    test(`${name} carries ${protocol} questions, progress, changes and context`, async (t) => {
      const server = newServer();
      server.registerTool("who", {}, async (ctx) => {
        ctx.reportProgress(1);
        const { action } = await ctx.elicit("Well?", {});
        return `${storage.getStore()} ${action}`;
      });
      const onElicit = () => ({ action: "decline" });
      const client = await connect(t, await mount(t, server), { protocol, onElicit });
      let reports = 0;
      const as = (user) => ({ headers: { "x-user": user }, onProgress: () => reports++ });
      const answers = ["ann", "bob"].map((user) => textOf(client, "who", {}, as(user)));
      assert.deepEqual([await Promise.all(answers), reports], [["ann decline", "bob decline"], 2]);

      const changes = await client.listen({ toolsListChanged: true });
      server.registerTool("new", {}, () => "");
      const { value } = await changes[Symbol.asyncIterator]().next();
      assert.equal(value.method, "notifications/tools/list_changed");
    });
  }

  test(`${name} passes on a disconnection`, async (t) => {
    const server = newServer();
    const stages = [];
    server.registerTool("wait", {}, async ({ signal }) => {
      stages.push("started");
      stages.push((await once(signal, "abort"))[0].type);
    });
    const client = await connect(t, await mount(t, server));
    const waiting = call(client, "wait").catch(() => undefined);
    await eventually(() => stages.length);
    await Promise.all([client.close(), waiting]);
    await eventually(() => stages[1] === "abort" && server.stats().calls === 0);
  });

  test(`${name} refuses a large body, a foreign origin and a forwarded stranger`, async (t) => {
    const url = await mount(t, newServer({ maxMessageSize: 1000 }));
    const status = async (...request) => (await fetch(url, post(...request))).status;
    assert.equal(await status(JSON.stringify({ pad: "x".repeat(2000) })), 413);
    assert.equal(await status("{}", { origin: "http://other.example" }), 403);
    assert.equal(await status("{}", { "x-forwarded-for": "192.0.2.1" }), 403);
  });
}

test("a handler that starts after a confirmation still has its request's context", async (t) => {
  const server = newServer();
  server.registerTool("who", { confirm: true }, () => storage.getStore());
  const url = `${await serveHttp(t, APPS.Express(server))}/agent/mcp`;
  const onElicit = () => ({ action: "accept", content: {} });
  for (const protocol of ERAS) {
    const client = await connect(t, url, { protocol, onElicit, headers: { "x-user": "ann" } });
    assert.equal(await textOf(client, "who"), "ann");
  }
});

test("the 2024 transport learns its endpoint under the prefix, and keeps the context", async (t) => {
  const server = newServer();
  server.registerTool("who", {}, () => storage.getStore());
  server.registerTool("confirmed", { confirm: true }, () => `${storage.getStore()}`);
  const origin = await serveHttp(t, APPS.Express(server));
  const headers = { "x-user": "ann" };
  const onElicit = () => ({ action: "accept", content: {} });
  const client = await connect(t, `${origin}/agent/sse`, { transport: "sse", headers, onElicit });
  assert.equal(await textOf(client, "who"), "ann");
  assert.equal(await textOf(client, "confirmed"), "ann");
});

test("over HTTP/2 the authority is the host", async (t) => {
  const warned = t.mock.method(process, "emitWarning");
  const web = http2.createServer(newServer({ maxMessageSize: 1000 }).nodeHandler());
  await once(web.listen(0, "127.0.0.1"), "listening");
  const session = http2.connect(`http://127.0.0.1:${web.address().port}`);
  t.after(() => [session.destroy(), web.close()]);
  async function status(authority, body) {
    const headers = { ":method": "POST", ":path": "/mcp", "content-type": "application/json" };
    const stream = session.request({ ...headers, ":authority": authority }).end(body);
    return (await once(stream.resume(), "response"))[0][":status"];
  }
  assert.equal(await status("localhost", INITIALIZE), 200);
  assert.equal(await status("other.example", INITIALIZE), 403);
  assert.equal(await status("localhost", "x".repeat(200_000)), 413);
  assert.equal(warned.mock.callCount(), 0);
});

test("Express may name the endpoint itself", async (t) => {
  const server = newServer();
  server.registerTool("hi", {}, () => "hi");
  const app = express().use("/one/mcp", server.nodeHandler()).all("/mcp", server.nodeHandler());
  const origin = await serveHttp(t, createServer(app));
  for (const path of ["/one/mcp", "/mcp"]) {
    assert.equal(await textOf(await connect(t, origin + path), "hi"), "hi");
  }
});

test("a fetch handler serves an unknown peer only if anonymous callers are allowed", async () => {
  const send = (options, connection) =>
    newServer(options).fetchHandler()(
      new Request("http://localhost/mcp", post(INITIALIZE)),
      connection,
    );
  const refused = await send();
  assert.equal(refused.status, 403);
  assert.match(await refused.text(), /allow_anonymous/);
  assert.equal((await send({}, { peer: "::1" })).status, 200);
  assert.equal((await send({ allowAnonymous: true })).status, 200);
});
