// Living inside someone else's process: exits, workers, the collector, and two copies at once.

import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { test } from "node:test";
import * as esm from "ferrule-mcp";
import { call, connect, eventually, fixture, isRunning, node, run, script } from "./support.mjs";

const PRELUDE = `
  import { Client, Server } from "ferrule-mcp";
  const fixture = ${JSON.stringify(fixture())};`;

test("importing and registering start no thread", {
  skip: process.platform !== "linux",
}, async () => {
  const source = `
    import { readdirSync } from "node:fs";
    await import("node:fs/promises").then(({ stat }) => stat("."));
    const before = readdirSync("/proc/self/task").length;
    const { Server } = await import("ferrule-mcp");
    new Server({ name: "idle" }).registerTool("t", {}, () => "");
    console.log(readdirSync("/proc/self/task").length - before);`;
  assert.equal(await run(script(source)), "0");
});

test("importing and mounting replace no global", async () => {
  const source = `
    const names = Object.getOwnPropertyNames(globalThis);
    const before = [fetch, Request, Response, Headers, console.log, JSON.stringify];
    const { Server } = await import("ferrule-mcp");
    new Server({ name: "guest" }).fetchHandler();
    const after = [fetch, Request, Response, Headers, console.log, JSON.stringify];
    const added = Object.getOwnPropertyNames(globalThis).filter((name) => !names.includes(name));
    console.log(JSON.stringify([after.every((it, index) => it === before[index]), ...added]));`;
  assert.equal(await run(script(source)), "[true]");
});

test("the process waits for a pending call, then ends although a client is open", async () => {
  const source = `${PRELUDE}
    const client = await Client.connect(fixture);
    await Client.connect(new Server({ name: "idle" }));
    client.callTool({ name: "sleep", arguments: { key: "k", seconds: 0.2 } })
      .then(() => console.log(String(client.info.pid)));`;
  const pid = Number(await run(script(source)));
  assert.ok(pid > 0);
  await eventually(() => !isRunning(pid));
});

test("the process can exit with calls pending, and its server follows", async () => {
  const source = `${PRELUDE}
    const client = await Client.connect(fixture);
    client.callTool({ name: "sleep", arguments: { key: "k", seconds: 600 } });
    console.log(String(client.info.pid));
    process.exit();`;
  const pid = Number(await run(script(source)));
  await eventually(() => !isRunning(pid));
});

test("a server that its own handlers refer to is collected, unless it is listening", async () => {
  const source = `${PRELUDE}
    async function make(listening) {
      const server = new Server({ name: "cycle", onLog: () => server });
      server.registerTool("self", {}, () => typeof server);
      const target = listening ? (await server.listen({ port: 0 })).url : server;
      const client = await Client.connect(target, { onNotification: () => client });
      await client.callTool({ name: "self" });
      return { target: listening && target, server: new WeakRef(server), client: new WeakRef(client) };
    }
    const [idle, busy] = [await make(false), await make(true)];
    for (let round = 0; round < 10; round++) {
      await new Promise((done) => setTimeout(done, 5));
      gc();
    }
    const { content } = await (await Client.connect(busy.target)).callTool({ name: "self" });
    console.log(idle.server.deref(), idle.client.deref(), content[0].text);
    await busy.server.deref().close();`;
  assert.equal(await run(script(source, "--expose-gc")), "undefined undefined object");
});

test("the context of a mounted request is let go with it", async () => {
  const source = `${PRELUDE}
    import { AsyncLocalStorage } from "node:async_hooks";
    import { setTimeout as delay } from "node:timers/promises";
    const handle = new Server({ name: "mounted" }).fetchHandler();
    async function request() {
      const store = {};
      await new AsyncLocalStorage().run(store, handle, new Request("http://localhost/mcp"));
      return new WeakRef(store);
    }
    const store = await request();
    do {
      await delay(20);
      gc();
    } while (store.deref());
    console.log("collected");`;
  assert.equal(await run(script(source, "--expose-gc"), { timeout: 30_000 }), "collected");
});

test("200 workers are terminated in mid-call, and leave nothing behind", async () => {
  assert.equal(await run(node("tests/node/programs/terminate.mjs", "200")), "200 terminated");
});

test("running out of descriptors fails a call, and not those after it", async () => {
  const source = `${PRELUDE}
    import { closeSync, openSync } from "node:fs";
    const server = new Server({ name: "starved" });
    server.registerTool("tool", {}, () => "served");
    const attempt = async () => (await (await Client.connect(server)).callTool({ name: "tool" })).content[0].text;
    const taken = [];
    try {
      for (;;) taken.push(openSync("/dev/null"));
    } catch {}
    const first = await attempt().catch((error) => error.name);
    for (const descriptor of taken) closeSync(descriptor);
    console.log(first, await attempt());`;
  const limited = ["sh", "-c", 'ulimit -n 64 && exec "$@"', "sh", ...script(source)];
  assert.equal(await run(limited), "FerruleError served");
});

test("a listener that throws is reported, and costs no call", async (t) => {
  const report = t.mock.method(console, "error", () => undefined);
  const client = await connect(t, fixture());
  const onProgress = () => assert.fail("from the listener");
  const result = await call(client, "progress", { steps: 2, seconds: 0 }, { onProgress });
  assert.deepEqual([result.content[0].text, report.mock.callCount()], ["done", 2]);
});

test("two copies of the package work side by side, and know each other's errors", async (t) => {
  const cjs = createRequire(import.meta.url)("ferrule-mcp");
  assert.notEqual(cjs.Server, esm.Server);
  assert.deepEqual(Object.keys(cjs).sort(), Object.keys(esm).sort());
  const server = new cjs.Server({ name: "other copy" });
  server.registerTool("refuse", {}, () => Promise.reject(new esm.ToolError("no")));
  const client = await connect(t, server);
  assert.equal((await call(client, "refuse")).content[0].text, "no");
  await assert.rejects(call(client, "absent"), cjs.MCPError);

  class Own extends esm.ToolError {}
  assert.ok(new Own("") instanceof cjs.ToolError && new Own("") instanceof Own);
  assert.ok(!(new esm.ToolError("") instanceof Own));
});
