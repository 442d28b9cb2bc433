// A client whose requests the user's own `fetch` carries.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { Client } from "ferrule-mcp";
import {
  call,
  connect,
  ERAS,
  eventually,
  newServer,
  serve,
  serveHttp,
  textOf,
} from "./support.mjs";

const TEXT = "é中😀\n".repeat(50_000);

for (const protocol of ERAS) {
  test(`${protocol}: it carries streams and questions, and each request is ended`, async (t) => {
    const server = newServer();
    server.registerTool("ask", {}, async (_, ctx) => {
      ctx.reportProgress(1);
      return (await ctx.confirm("Go on?")) ? TEXT : "no";
    });
    const [signals, steps] = [[], []];
    const client = await connect(t, await serve(t, server), {
      protocol,
      onElicit: () => ({ action: "accept", content: {} }),
      fetch(url, init) {
        signals.push(init.signal);
        return fetch(url, init);
      },
    });
    assert.equal(await textOf(client, "ask", {}, { onProgress: (step) => steps.push(step) }), TEXT);
    await client.close();
    assert.ok(steps.length === 1 && signals.length >= 3);
    await eventually(() => signals.every((signal) => signal.aborted));
  });

  test(`${protocol}: a call that is given up is cancelled at the server`, async (t) => {
    const [server, caller] = [newServer(), new AbortController()];
    let signal;
    server.registerTool("wait", {}, async (_, ctx) => {
      signal = ctx.signal;
      caller.abort();
      await once(signal, "abort");
    });
    const client = await connect(t, await serve(t, server), { protocol, fetch });
    await assert.rejects(call(client, "wait", {}, { signal: caller.signal }));
    await eventually(() => signal.aborted);
  });
}

test("it can be a server's handler, with no socket", async (t) => {
  const server = newServer();
  server.registerTool("hello", {}, () => "hi");
  const handle = server.fetchHandler();
  const direct = (url, init) => handle(new Request(url, init), { peer: "127.0.0.1" });
  const client = await connect(t, { url: "http://localhost/mcp", fetch: direct });
  assert.equal(await textOf(client, "hello"), "hi");
});

test("a redirect to another origin is refused, and a failure names its cause", async (t) => {
  const location = await serve(t, newServer());
  const away = createServer((_, response) => response.writeHead(307, { location }).end());
  const url = `${await serveHttp(t, away)}/mcp`;
  await assert.rejects(Client.connect(url, { fetch }), /another origin/);
  const broken = () => Promise.reject(new TypeError("fetch failed", { cause: "no route" }));
  await assert.rejects(Client.connect(url, { fetch: broken }), /no route/);
});
