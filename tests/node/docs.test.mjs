// Runs each JavaScript block of the manual. A comment with an arrow says what its line prints.

import assert from "node:assert/strict";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { folder, ROOT, run } from "./support.mjs";

test("the examples in docs/node.md print what they say", async (t) => {
  const outer = folder(t);
  const cwd = join(outer, "project");
  mkdirSync(cwd);
  symlinkSync(join(ROOT, "node_modules"), join(outer, "node_modules"));
  symlinkSync(join(ROOT, "tests/node/node_modules"), join(cwd, "node_modules"));
  const page = readFileSync(join(ROOT, "docs/node.md"), "utf8");
  const blocks = [...page.matchAll(/^```js ?(.*)\n([\s\S]*?)^```$/gm)];
  assert.ok(blocks.length > 1);
  for (const [index, [, name, source]] of blocks.entries()) {
    const file = name || `block-${index}.mjs`;
    writeFileSync(join(cwd, file), source);
    const expected = [...source.matchAll(/\/\/ → (.*)/g)].map(([, line]) => line).join("\n");
    assert.equal(await run([process.execPath, file], { cwd }), expected, source);
  }
});
