// Values on their way through the binding, in both directions.

import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { call, connect, failureOf, fixture, newServer, serve, textOf } from "./support.mjs";

const ANY = { type: "object" };

function mirror(options) {
  const server = newServer(options);
  server.registerTool("mirror", { inputSchema: ANY }, (args) => args);
  return server;
}

const strings = fc.oneof(
  fc.string({ unit: "binary" }),
  fc.string({ unit: "binary", size: "large" }),
);
const huge = fc.bigInt().filter((n) => !Number.isSafeInteger(Number(n)));
// JSON has no negative zero, and with `bigint` a whole number this large is read as a BigInt.
const numbers = fc
  .double({ noNaN: true, noDefaultInfinity: true })
  .filter((n) => !Object.is(n, -0) && (Math.abs(n) < 2 ** 53 || Math.abs(n) >= 1e21));
const { value: values } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    fc.oneof(strings, huge, huge.map(String), numbers, fc.boolean(), fc.constant(null)),
    fc.array(tie("value"), { maxLength: 5 }),
    fc.dictionary(strings, tie("value"), { maxKeys: 5, noNullPrototype: true }),
  ),
}));

const ROUTES = {
  "in memory": () => mirror({ bigint: true }),
  "over HTTP": (t) => serve(t, mirror({ bigint: true })),
  "over stdio": () => fixture(),
};

for (const [route, target] of Object.entries(ROUTES)) {
  test(`any value comes back unchanged ${route}`, async (t) => {
    const client = await connect(t, await target(t), { bigint: true });
    const survives = fc.asyncProperty(values, async (value) => {
      assert.deepEqual((await call(client, "mirror", { value })).structuredContent, { value });
    });
    await fc.assert(survives, { seed: 20270102, numRuns: 300 });
  });
}

test("without the option a long integer is a number, and its digits stay within reach", async (t) => {
  const server = newServer();
  server.registerTool(
    "see",
    { inputSchema: ANY },
    ({ n }, ctx) => `${typeof n} ${ctx.rawArguments}`,
  );
  const seen = await textOf(await connect(t, server), "see", { n: 9007199254740993n });
  assert.equal(seen, 'number {"n":9007199254740993}');
});

for (const bigint of [false, true]) {
  test(`with bigint ${bigint}, middleware that passes a result on keeps its digits`, async (t) => {
    const server = newServer({ bigint }).use(async (_request, next) => ({ ...(await next()) }));
    server.registerTool("id", {}, () => ({ id: 2n ** 53n + 1n }));
    const { structuredContent } = await call(await connect(t, server, { bigint: true }), "id");
    assert.equal(structuredContent.id, 2n ** 53n + 1n);
  });
}

test("with the option, callbacks and answers have every digit too", async (t) => {
  const [id, seen] = [2n ** 53n + 1n, []];
  const server = newServer({ bigint: true });
  server.registerTool("ask", {}, async (ctx) => {
    ctx.notify("test/id", { id });
    const { content } = await ctx.elicit("Id?", { properties: { id: { type: "integer" } } });
    seen.push(ctx.meta.id, content.id);
  });
  const onElicit = () => ({ action: "accept", content: { id } });
  const onNotification = ({ params }) => seen.push(params.id);
  const client = await connect(t, server, { bigint: true, onElicit, onNotification });
  await call(client, "ask", {}, { meta: { id } });
  assert.deepEqual(seen, [id, id, id]);
});

test("digits inside an escaped string stay text beside a long integer", async (t) => {
  const client = await connect(t, mirror({ bigint: true }), { bigint: true });
  const args = { text: '\\"12345678901234567890\n'.repeat(1000), n: 2n ** 64n };
  const { structuredContent } = await call(client, "mirror", args);
  assert.ok(structuredContent.text === args.text && structuredContent.n === args.n);
});

const LOSSES = [
  [{ rows: [{ mean: Number.NaN }] }, /\$\.rows\[0\]\.mean is NaN/],
  [{ sum: 1e308 + 1e308 }, /\$\.sum is Infinity/],
  [{ seen: new Set([1]) }, /\$\.seen is a Set/],
  [{ later: Promise.resolve() }, /\$\.later is a Promise/],
];

test("what JSON would lose fails that call, with its path", async (t) => {
  const server = mirror();
  server.registerTool("give", { inputSchema: ANY }, ({ index }) => LOSSES[index][0]);
  const client = await connect(t, server);
  for (const [index, [value, message]] of LOSSES.entries()) {
    assert.match(await failureOf(client, "give", { index }), message);
    await assert.rejects(call(client, "mirror", value), { kind: "invalid", message });
  }
});

test("a value that contains itself fails that call only", async (t) => {
  const server = mirror();
  const loop = {};
  loop.loop = loop;
  server.registerTool("loop", {}, () => loop);
  const client = await connect(t, server);
  await failureOf(client, "loop");
  assert.equal(await textOf(client, "mirror", {}), "{}");
});

test("half a surrogate pair becomes U+FFFD, both ways, in short and long text", async (t) => {
  const server = newServer();
  server.registerTool("last", { inputSchema: ANY }, ({ text }) => text.at(-1).charCodeAt(0));
  server.registerTool("text", { inputSchema: ANY }, ({ pad }) => `${pad}\ud83d`);
  server.registerTool("data", { inputSchema: ANY }, ({ pad }) => ({ text: `${pad}\ud83d` }));
  const client = await connect(t, server);
  for (const pad of ["", "é".repeat(1000)]) {
    assert.equal(await textOf(client, "last", { text: `${pad}\ud83d` }), `${0xfffd}`);
    assert.equal(await textOf(client, "text", { pad }), `${pad}\ufffd`);
    assert.equal((await call(client, "data", { pad })).structuredContent.text, `${pad}\ufffd`);
  }
});
