// The host, the gateway and the command.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { Host } from "ferrule-mcp";
import {
  call,
  connect,
  eventually,
  fixture,
  folder,
  isRunning,
  newServer,
  node,
  run,
  textOf,
} from "./support.mjs";

const [command, ...args] = fixture();
const good = { command, args };
const ferrule = (...args) => node("build/node/cli.cjs", ...args);

async function start(t, config, options) {
  const host = await Host.fromConfig(config, { onLog() {}, ...options });
  t.after(() => host.close());
  return host;
}

test("a config file's good servers work, and its bad ones are explained", async (t) => {
  const path = join(folder(t), "mcp.json");
  writeFileSync(
    path,
    JSON.stringify({ mcpServers: { good, bad: { command: "no-such-program" } } }),
  );
  const host = await start(t, pathToFileURL(path));
  assert.equal(await textOf(host, "good__add", { a: 1, b: 2 }), "3");
  const { bad, good: up } = Object.fromEntries(host.status().map((each) => [each.name, each]));
  assert.match(bad.error, /no-such-program/);
  assert.equal(up.protocolVersion, "2026-07-28");

  await host.addServer("late", good);
  assert.equal(await textOf(host, "late__echo", { text: "hi" }), "hi");
  await host.removeServer("late");
  assert.ok((await host.listTools()).tools.every(({ name }) => name.startsWith("good__")));
  await host.close();
  assert.equal(isRunning(up.pid), false);
});

test("policy asks the approval callback, and a model's calls become messages", async (t) => {
  const policy = { default: "allow", rules: [{ action: "ask", tool: "*echo" }] };
  const onApprove = async (request) => request.arguments.text === "fine";
  const host = await start(t, { mcpServers: { good } }, { policy, onApprove });
  const add = (await host.toolsFor("anthropic")).find(({ name }) => name === "good__add");
  assert.deepEqual(add.input_schema.required, ["a", "b"]);
  const use = (text) => ({ type: "tool_use", id: text, name: "good__echo", input: { text } });
  const message = { role: "assistant", content: [use("fine"), use("rude")] };
  const [{ content }] = await host.runToolCalls("anthropic", message);
  const outcomes = content.map((block) => [block.tool_use_id, Boolean(block.is_error)]);
  assert.deepEqual(Object.fromEntries(outcomes), { fine: false, rude: true });
});

test("a server offers a mounted host and a mounted client, questions included", async (t) => {
  const inner = newServer();
  inner.registerTool("own", {}, () => "inner");
  const gateway = newServer();
  await gateway.mount(await start(t, { mcpServers: { good } }));
  await gateway.mount(await connect(t, inner));
  const onElicit = () => ({ action: "accept", content: { name: "Ann" } });
  const client = await connect(t, gateway, { protocol: "legacy", onElicit });
  assert.equal(await textOf(client, "good__ask", { key: "k" }), "Ann");
  assert.equal((await call(client, "own")).content[0].text, "inner");
});

test("the command lists a server's tools, and reports failure in its status", async () => {
  assert.match(await run(ferrule("list", "--", ...fixture())), /count_limited/);
  await assert.rejects(run(ferrule("list", "--", "no-such-program")), /ended with \d/);
});

test("the command handles SIGTERM itself", async () => {
  const [program, ...args] = ferrule("gateway", "--port", "0", "--", ...fixture());
  const child = spawn(program, args, { timeout: 60_000, killSignal: "SIGKILL" });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (data) => (output += data));
  await eventually(() => output.includes("http://"));
  child.kill("SIGTERM");
  assert.deepEqual(await once(child, "exit"), [0, null]);
});
