// The programs in examples/node.

import assert from "node:assert/strict";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { call, connect, ERAS, failureOf, folder, node, serveHttp, textOf } from "./support.mjs";

test("weather gives a forecast from its API, and explains an unknown city", async (t) => {
  const api = createServer((request, response) => {
    const query = new URL(request.url, "http://mock").searchParams;
    const place = { name: "São Paulo", country: "Brazil", latitude: -23.5, longitude: -46.6 };
    const daily = {
      time: ["2027-01-02"],
      temperature_2m_min: [19],
      temperature_2m_max: [28],
      precipitation_sum: [4.5],
    };
    if (query.get("name") === place.name) response.end(JSON.stringify({ results: [place] }));
    else response.end(JSON.stringify(query.get("latitude") === "-23.5" ? { daily } : {}));
  });
  const origin = await serveHttp(t, api);
  const env = { WEATHER_API: origin, GEOCODING_API: origin };
  const client = await connect(t, node("examples/node/weather.mjs"), { env });
  assert.deepEqual((await call(client, "forecast", { city: "São Paulo" })).structuredContent, {
    place: "São Paulo, Brazil",
    days: [{ date: "2027-01-02", low: 19, high: 28, rain: 4.5 }],
  });
  assert.match(await failureOf(client, "forecast", { city: "Atlantis" }), /No city/);
});

for (const protocol of ERAS) {
  test(`the to-do list announces changes and asks a ${protocol} user before deleting`, async (t) => {
    const answers = ["decline", "accept"];
    const onElicit = () => ({ action: answers.shift(), content: {} });
    const client = await connect(t, node("examples/node/todo.mjs"), { protocol, onElicit });
    const uri = "todo://list";
    const read = async () => JSON.parse((await client.readResource({ uri })).contents[0].text);
    const changes = (await client.listen({ resourceSubscriptions: [uri] }))[Symbol.asyncIterator]();

    await call(client, "add", { title: "Buy tea" });
    assert.equal((await changes.next()).value.params.uri, uri);
    await call(client, "finish", { id: 1 });
    assert.equal(await textOf(client, "delete", { id: 1 }), 'Kept "Buy tea".');
    assert.deepEqual(await read(), [{ id: 1, title: "Buy tea", done: true }]);
    assert.equal(await textOf(client, "delete", { id: 1 }), 'Deleted "Buy tea".');
    assert.deepEqual(await read(), []);
  });
}

test("search finds lines in its folder, and nothing outside it", async (t) => {
  const outer = folder(t);
  const root = join(outer, "root");
  mkdirSync(join(root, "sub"), { recursive: true });
  writeFileSync(join(root, "sub/notes.txt"), "one\r\nA Needle here\r\nneedle again\r\n");
  writeFileSync(join(outer, "outside.txt"), "needle");
  symlinkSync(join(outer, "outside.txt"), join(root, "link.txt"));
  const client = await connect(t, node("examples/node/search.mjs", root));
  assert.deepEqual(
    (await call(client, "search", { query: "needle", limit: 1 })).structuredContent,
    {
      matches: [{ path: join("sub", "notes.txt"), line: 2, text: "A Needle here" }],
      more: true,
    },
  );
  await failureOf(client, "search", { query: "needle", folder: ".." });
});
