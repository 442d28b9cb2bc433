// The tarballs, installed outside the checkout, and the published types.

import assert from "node:assert/strict";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { build } from "esbuild";
import { assertWorks, project } from "./installed.mjs";
import { folder, node, run } from "./support.mjs";

test("the tarballs", async (t) => {
  const dist = folder(t);
  await run(node("bindings-node/scripts/pack.mjs", dist));
  const cwd = await project(t, "--offline", ...readdirSync(dist).map((name) => join(dist, name)));
  const modules = join(cwd, "node_modules");
  const packages = readdirSync(modules).filter((name) => !name.startsWith("."));

  await t.test("are two packages with no install script", () => {
    assert.equal(packages.length, 2);
    for (const name of packages) {
      assert.equal(
        JSON.parse(readFileSync(join(modules, name, "package.json"))).scripts,
        undefined,
      );
    }
  });

  await t.test("serve and call, from ESM, CommonJS and the command", () => assertWorks(cwd));

  for (const [format, outfile] of [
    ["esm", "out/app.mjs"],
    ["cjs", "out/app.cjs"],
  ]) {
    await t.test(`work when esbuild bundles them as ${format}`, async () => {
      const options = { bundle: true, minify: true, platform: "node", format, outfile };
      const { warnings } = await build({
        ...options,
        absWorkingDir: cwd,
        entryPoints: ["use.mjs"],
      });
      assert.deepEqual(warnings, []);
      assert.equal(await run([process.execPath, outfile], { cwd }), "3");
    });
  }

  await t.test("name the platform and the package when the binary is missing", async () => {
    const binary = packages.find((name) => name !== "ferrule-mcp");
    rmSync(join(modules, binary), { recursive: true });
    const message = new RegExp(`no working binary for ${process.platform}.*Install.*${binary}`);
    await assert.rejects(run([process.execPath, "use.mjs"], { cwd }), message);
  });
});

test("handlers are typed from their schemas", async () => {
  const options =
    "--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --target esnext --types node";
  const tsc = node("node_modules/typescript/bin/tsc", ...options.split(" "));
  assert.equal(await run([...tsc, "tests/node/programs/typed.mts"]), "");
});
