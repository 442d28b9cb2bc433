// The client, and the life of a server in a process of its own.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { getEventListeners, once } from "node:events";
import { test } from "node:test";
import { Client, ConnectionError, FerruleError, TimeoutError } from "ferrule-mcp";
import {
  call,
  connect,
  ERAS,
  eventually,
  failureOf,
  fixture,
  isRunning,
  newServer,
  run,
  script,
  serve,
  textOf,
} from "./support.mjs";

const counted = (client, key) => async () => (await textOf(client, "counter", { key })) === "1";

for (const protocol of ERAS) {
  test(`${protocol}: an abort rejects with its reason and reaches the handler`, async (t) => {
    const client = await connect(t, fixture(), { protocol });
    assert.equal(client.info.era, protocol);
    const controller = new AbortController();
    const { signal } = controller;
    const sleeping = call(client, "sleep", { key: "k", seconds: 60 }, { signal });
    await eventually(counted(client, "k"));
    controller.abort(new RangeError("enough"));
    await assert.rejects(sleeping, RangeError);
    await eventually(counted(client, "k:cancelled"));
    await assert.rejects(call(client, "count", { key: "n" }, { signal }), RangeError);
    assert.equal(await textOf(client, "counter", { key: "n" }), "0");
  });
}

test("many calls share one signal without piling up listeners", async (t) => {
  const client = await connect(t, fixture());
  const { signal } = new AbortController();
  const texts = Array.from({ length: 50 }, (_, n) => `${n}`);
  const calls = texts.map((text) => textOf(client, "echo", { text }, { signal }));
  assert.equal(getEventListeners(signal, "abort").length, 1);
  assert.deepEqual(await Promise.all(calls), texts);
  assert.equal(getEventListeners(signal, "abort").length, 0);
});

test("a timeout is in milliseconds, and has its own class", async (t) => {
  const client = await connect(t, fixture());
  const error = await call(client, "sleep", { key: "k", seconds: 20 }, { timeout: 50 }).catch(
    (e) => e,
  );
  assert.ok(error instanceof TimeoutError && error instanceof FerruleError);
  assert.ok(!(error instanceof ConnectionError));
  assert.equal(error.delivery, "unknown");
});

test("a tool's timeout is answered while the handler blocks the server's thread", async (t) => {
  const client = await connect(t, fixture());
  const answer = call(client, "block_timed", { seconds: 60 }, { timeout: 30_000 });
  assert.equal((await answer).isError, true);
  process.kill(client.info.pid, "SIGKILL");
});

test("a server that dies fails its calls with the status and stderr, and is restarted", async (t) => {
  const lines = [];
  const client = await connect(t, fixture(), { onStderr: (line) => lines.push(line) });
  const expected = { name: "ConnectionError", message: /server\.mjs.*3.*fixture is exiting/s };
  await assert.rejects(call(client, "exit", { status: 3 }), expected);
  await eventually(() => lines.includes("fixture is exiting"));
  assert.equal(await textOf(client, "echo", { text: "back" }), "back");
});

test("a missing command is named", async () => {
  await assert.rejects(Client.connect(["no-such-program"]), /no-such-program/);
});

test("what a tool prints does not touch the wire", async (t) => {
  const client = await connect(t, fixture(), { onStderr() {} });
  assert.equal(await textOf(client, "noise"), "done");
});

test("a long reply gets through a stdout that Node has made non-blocking", async (t) => {
  const source = `
    import { Server } from "ferrule-mcp";
    process.stdout.write("");
    const server = new Server({ name: "big" });
    server.registerTool("big", {}, () => "é".repeat(2 << 20));
    await server.run();`;
  const client = await connect(t, script(source));
  assert.ok((await textOf(client, "big")) === "é".repeat(2 << 20));
});

test("disposing of a client ends its server, and later calls say that it is closed", async () => {
  const [command, ...args] = fixture();
  const client = await Client.connect({ command, args, env: { A: "1" } });
  const { pid } = client.info;
  await client[Symbol.asyncDispose]();
  await client.close();
  assert.equal(isRunning(pid), false);
  await assert.rejects(client.listTools(), { kind: "closed" });
});

test("a subscription reports a change, and ends with its client", async (t) => {
  const client = await connect(t, fixture());
  const uri = "fixture://text";
  const subscription = await client.listen({ resourceSubscriptions: [uri] });
  await call(client, "touch", { uri });
  const seen = [];
  for await (const { params } of subscription) {
    seen.push(params.uri);
    await client.close();
  }
  assert.deepEqual(seen, [uri]);
});

test("SIGTERM lets a call in flight finish, and the process ends", async (t) => {
  const client = await connect(t, fixture(), { reconnect: false });
  const { pid } = client.info;
  const sleeping = textOf(client, "sleep", { key: "k", seconds: 1 });
  await eventually(counted(client, "k"));
  process.kill(pid, "SIGTERM");
  assert.equal(await sleeping, "k");
  await eventually(() => !isRunning(pid));
});

test("run handles SIGTERM only while it runs, and a signal stops it", async () => {
  const controller = new AbortController();
  const running = newServer().run({ transport: "http", port: 0, signal: controller.signal });
  assert.equal(process.listenerCount("SIGTERM"), 1);
  controller.abort();
  await running;
  assert.equal(process.listenerCount("SIGTERM"), 0);
});

test("a handler that never ends does not keep the process after its input has", async () => {
  const [program, ...args] = script(`
    import { Server } from "ferrule-mcp";
    const server = new Server({ name: "stuck", drainTimeout: 100 });
    server.registerTool("stuck", {}, () => new Promise((done) => setTimeout(done, 3e6)));
    await server.run();`);
  const child = spawn(program, args, { stdio: ["pipe", "ignore", "inherit"], timeout: 30_000 });
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
  };
  const request = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "stuck", _meta } };
  child.stdin.end(`${JSON.stringify(request)}\n`);
  assert.deepEqual(await once(child, "exit"), [0, null]);
});

test("closing a server whose handler never ends leaves the process alone", async () => {
  const source = `
    import { Client, Server } from "ferrule-mcp";
    const server = new Server({ name: "stuck" });
    server.registerTool("stuck", {}, () => new Promise(() => server.close({ timeout: 0 })));
    const running = server.run({ transport: "http", port: 0 });
    (await Client.connect(server)).callTool({ name: "stuck" }).catch(() => undefined);
    await running;
    setTimeout(() => console.log("still here"), 1500);`;
  assert.equal(await run(script(source)), "still here");
});

test("a client's failure inside a tool is not shown to that tool's caller", async (t) => {
  const server = newServer();
  server.registerTool("inner", {}, () => Client.connect(["no-such-program", "--key=12345"]));
  const client = await connect(t, await serve(t, server));
  assert.doesNotMatch(await failureOf(client, "inner"), /no-such-program/);
});
