// Starts workers that serve and call, and terminates each with calls in flight. Only the workers
// load the addon, so it is also unloaded with the last of them.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { connect } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";

async function work() {
  const { Client, Server } = await import("ferrule-mcp");
  const server = new Server({ name: "worker", onLog() {} });
  const { url, port } = await server.listen({ port: 0 });
  server.registerTool("quick", {}, () => "quick");
  server.registerTool("stuck", {}, () => {
    parentPort.postMessage(port);
    // Every third worker is terminated inside a handler that never yields.
    while (workerData % 3 === 0);
    return new Promise(() => undefined);
  });
  const client = await Client.connect(workerData % 2 ? url : server);
  client.callTool({ name: "stuck" });
  for (;;) await client.callTool({ name: "quick" });
}

async function isListening(port) {
  const socket = connect(port, "127.0.0.1");
  const reached = await once(socket, "connect").then(Boolean, () => false);
  socket.destroy();
  return reached;
}

async function until(condition, what) {
  for (let tries = 0; !(await condition()); tries++) {
    assert.ok(tries < 2000, what);
    await delay(10);
  }
}

async function terminate(round) {
  const worker = new Worker(new URL(import.meta.url), { workerData: round });
  const [port] = await once(worker, "message");
  await delay(round % 4);
  await worker.terminate();
  return port;
}

if (isMainThread) {
  const rounds = Number(process.argv[2]);
  const descriptors = () => readdirSync("/dev/fd").length;
  await terminate(0);
  const port = await terminate(1);
  await until(async () => !(await isListening(port)), "a terminated worker's port is still open");
  const before = descriptors();
  for (let round = 2; round < rounds; round += 2) {
    await Promise.all([terminate(round), terminate(round + 1)]);
  }
  await until(() => descriptors() <= before, "descriptors were left open");
  console.log(`${rounds} terminated`);
} else {
  await work();
}
