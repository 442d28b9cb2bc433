// A user's project outside the checkout, and the check that the package works in it.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { folder, run } from "./support.mjs";

/** A project that has `use.cjs` and the same as `use.mjs`, after `npm install ...args`. */
export async function project(t, ...args) {
  const cwd = folder(t);
  const source = readFileSync(new URL("programs/use.cjs", import.meta.url), "utf8");
  const imported = source.replace(/const (.*) = require\((.*)\);/, "import $1 from $2;");
  writeFileSync(join(cwd, "package.json"), "{}");
  writeFileSync(join(cwd, "use.cjs"), source);
  writeFileSync(join(cwd, "use.mjs"), imported);
  await run(["npm", "install", "--no-audit", "--no-fund", ...args], { cwd, timeout: 3_600_000 });
  return cwd;
}

export async function assertWorks(cwd) {
  for (const file of ["use.cjs", "use.mjs"]) {
    assert.equal(await run([process.execPath, file], { cwd }), "3");
  }
  const list = ["node_modules/.bin/ferrule", "list", "--", process.execPath, "use.mjs", "serve"];
  assert.match(await run(list, { cwd }), /add/);
}
