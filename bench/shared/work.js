// The workloads, for both Node servers: WORK [MODE PORT]. Zod is loaded only for work that uses it.

export const [work, size] = process.argv[2]
  .split(":")
  .map((part, index) => (index ? Number(part) : part));
export const [mode = "stdio", port] = process.argv.slice(3);
export const z = work === "plain" ? undefined : (await import("zod")).z;

const integer = { type: "integer" };
const object = (properties) => ({ type: "object", properties, required: Object.keys(properties) });

export const adding = {
  description: "Add two integers.",
  inputSchema: z ? z.object({ a: z.int(), b: z.int() }) : object({ a: integer, b: integer }),
  outputSchema: z ? z.object({ result: z.int() }) : object({ result: integer }),
};
export const seeded = z && { ...adding, inputSchema: z.object({ a: z.int() }) };
export const range = (count) => Array.from({ length: count }, (_, n) => n);
export const picture = work === "image" ? Buffer.alloc(size, Buffer.from(range(256))) : undefined;

function record(key) {
  const [name, email] = [`user ${key}`, `user${key}@example.com`];
  return { key, name, email, score: key + 0.5, active: key % 2 === 0, group: key % 7 };
}

/** The work's tools as [name, config, handler], where a handler gives a plain value. */
export function tools() {
  const add = ({ a, b }) => ({ result: a + b });
  switch (work) {
    case "add":
    case "plain":
      return [["add", adding, add]];
    case "tools":
      return range(size).map((n) => [`add${String(n).padStart(4, "0")}`, adding, add]);
    case "order": {
      const customer = z.object({ name: z.string(), email: z.string(), vip: z.boolean() });
      const items = z.array(z.object({ sku: z.string(), quantity: z.int(), cents: z.int() }));
      const total = (order) => ({
        result: order.items.reduce((sum, item) => sum + item.quantity * item.cents, 0),
      });
      return [["order", { ...adding, inputSchema: z.object({ customer, items }) }, total]];
    }
    case "rows": {
      const [key, name, email] = [z.int(), z.string(), z.string()];
      const row = z.object({
        key,
        name,
        email,
        score: z.number(),
        active: z.boolean(),
        group: z.int(),
      });
      const config = { ...seeded, outputSchema: z.object({ rows: z.array(row) }) };
      return [["rows", config, ({ a }) => ({ rows: range(200).map((n) => record(a + n)) })]];
    }
    case "echo":
      return [["echo", { inputSchema: z.object({ text: z.string() }) }, ({ text }) => text]];
    case "wait":
      return [
        ["wait", adding, (pair) => new Promise((resolve) => setTimeout(resolve, 10, add(pair)))],
      ];
    default:
      return [];
  }
}

/** The work's fixed resources as [name, uri, text]. */
export function resources() {
  if (work === "text") return [["big", "note://big", "123456789\n".repeat(size / 10)]];
  return work === "resources" ? range(size).map((n) => [`n${n}`, `note://n${n}`, `note ${n}`]) : [];
}

/** Serves a request handler with Node's own HTTP server, or from inside Express. */
export async function listen(handler) {
  const app = mode === "mounted" ? (await import("express")).default().use(handler) : handler;
  const { readFileSync } = await import("node:fs");
  const tls = mode === "https" && { cert: readFileSync("cert.pem"), key: readFileSync("key.pem") };
  const { createServer } = await import(tls ? "node:https" : "node:http");
  createServer({ keepAliveTimeout: 600_000, ...tls }, app).listen(Number(port), "127.0.0.1");
}
