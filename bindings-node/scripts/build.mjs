// Builds the package into build/node: one file for each entry point and module format, so that
// start-up loads little, the type declarations, and the addon.
//
// With --cargo it first compiles the addon, as npm needs when it installs from a git URL.

import { execFileSync } from "node:child_process";
import { copyFileSync, renameSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

process.chdir(fileURLToPath(new URL("../..", import.meta.url)));
const run = (program, ...args) => execFileSync(program, args, { stdio: ["ignore", 2, 2] });

const { PROFILE = "release", CARGO_TARGET_DIR = "target", CARGO_BUILD_TARGET = "" } = process.env;
if (process.argv.includes("--cargo")) {
  // The whole workspace shares its compiled dependencies with `make`; a lone install wants less.
  const scope = process.env.MAKELEVEL ? ["--workspace"] : ["--package", "ferrule-node"];
  run("cargo", "build", ...scope, "--profile", PROFILE);
}

const shared = {
  bundle: true,
  platform: "node",
  target: "node20",
  packages: "external",
  outdir: "build/node",
  tsconfig: "bindings-node/tsconfig.json",
};
const entries = (...names) => names.map((name) => `bindings-node/lib/${name}.ts`);
await build({
  ...shared,
  entryPoints: entries("index", "ai"),
  format: "esm",
  outExtension: { ".js": ".mjs" },
});
await build({
  ...shared,
  entryPoints: entries("index", "ai", "cli"),
  format: "cjs",
  outExtension: { ".js": ".cjs" },
  define: { "import.meta.url": "__filename" },
});

const library =
  { win32: "ferrule_node.dll", darwin: "libferrule_node.dylib" }[process.platform] ??
  "libferrule_node.so";
const built = resolve(CARGO_TARGET_DIR, CARGO_BUILD_TARGET, PROFILE === "dev" ? "debug" : PROFILE);
// Writing over an addon that a running process has mapped would crash that process.
const fresh = `build/node/ferrule.${process.pid}.tmp`;
copyFileSync(join(built, library), fresh);
renameSync(fresh, "build/node/ferrule.node");

run(process.execPath, "node_modules/typescript/bin/tsc", "--project", "bindings-node");
