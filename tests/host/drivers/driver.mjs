// As driver.py, in Node.

import { createInterface } from "node:readline";
import { Host } from "ferrule-mcp";

const host = await Host.fromConfig(process.argv[2]);

async function answer(id, name, text) {
  try {
    const call = { name, arguments: JSON.parse(text) };
    return { id, result: name === "status" ? host.status() : await host.callTool(call) };
  } catch ({ message, delivery }) {
    return { id, error: { message, delivery } };
  }
}

const calls = [];
for await (const line of createInterface({ input: process.stdin })) {
  const [, id, name, text] = line.match(/^(\d+) (\S+) (.*)$/);
  calls.push(answer(Number(id), name, text).then((reply) => console.log(JSON.stringify(reply))));
}
await Promise.all(calls);
await host.close();
