// What the Node tests share.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Client, Server } from "ferrule-mcp";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const ERAS = ["modern", "legacy"];
export const node = (path, ...args) => [process.execPath, join(ROOT, path), ...args];
export const fixture = (options = {}) =>
  node("tests/fixtures/node/server.mjs", "stdio", JSON.stringify(options));

/** A server whose log is kept in `server.logged` instead of being printed. */
export function newServer(options) {
  const logged = [];
  const onLog = (record) => logged.push(record);
  return Object.assign(new Server({ name: "test", version: "1", onLog, ...options }), { logged });
}

export async function connect(t, target, options) {
  const client = await Client.connect(target, options);
  t.after(() => client.close());
  return client;
}

/** Serves `server` on a free port until the test ends, and gives its URL. */
export async function serve(t, server) {
  t.after(() => server.close({ timeout: 1000 }));
  return (await server.listen({ port: 0 })).url;
}

/** The same for a server of `node:http`; gives its origin. */
export async function serveHttp(t, http) {
  await once(http.listen(0, "127.0.0.1"), "listening");
  t.after(() => http.close().closeAllConnections());
  return `http://127.0.0.1:${http.address().port}`;
}

export const call = (client, name, args, options) =>
  client.callTool({ name, arguments: args }, options);

export async function textOf(client, name, args, options) {
  const result = await call(client, name, args, options);
  assert.ok(!result.isError, result.content[0]?.text);
  return result.content[0].text;
}

export async function failureOf(client, name, args) {
  const result = await call(client, name, args);
  assert.equal(result.isError, true);
  return result.content[0].text;
}

export async function eventually(condition) {
  for (const deadline = Date.now() + 30_000; !(await condition()); await delay(10)) {
    assert.ok(Date.now() < deadline, `never true: ${condition}`);
  }
}

export function isRunning(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

export function folder(t) {
  const path = realpathSync(mkdtempSync(join(tmpdir(), "ferrule-node-")));
  t.after(() => rmSync(path, { recursive: true, force: true }));
  return path;
}

/** Runs a command with an empty stdin, and gives its output. It must end by itself, with 0. */
export function run([program, ...args], options) {
  return new Promise((resolve, reject) => {
    const settings = { cwd: ROOT, timeout: 150_000, killSignal: "SIGKILL", ...options };
    execFile(program, args, settings, (error, stdout, stderr) => {
      if (!error) return resolve(stdout.trim());
      reject(new Error(`${program} ended with ${error.signal ?? error.code}:\n${stdout}${stderr}`));
    }).stdin.end();
  });
}

export const script = (source, ...flags) => [
  process.execPath,
  ...flags,
  "--input-type=module",
  "--eval",
  source,
];
