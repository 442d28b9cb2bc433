// Packs what build.mjs built into two npm tarballs, neither with an install script: `ferrule-mcp`,
// which has no binary, and `ferrule-mcp-<platform>`, which has nothing else.
//
//     node bindings-node/scripts/pack.mjs FOLDER [PLATFORM]

import { execSync } from "node:child_process";
import {
  cpSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

const PLATFORMS = [
  "darwin-arm64",
  "darwin-x64",
  "linux-arm64-gnu",
  "linux-arm64-musl",
  "linux-x64-gnu",
  "linux-x64-musl",
  "win32-x64",
];

function thisPlatform() {
  const base = `${process.platform}-${process.arch}`;
  if (process.platform !== "linux") return base;
  return `${base}-${process.report.getReport().header.glibcVersionRuntime ? "gnu" : "musl"}`;
}

const [folder, platform = thisPlatform()] = process.argv.slice(2);
const destination = resolve(folder);
mkdirSync(destination, { recursive: true });
process.chdir(fileURLToPath(new URL("../..", import.meta.url)));

function pack(manifest, copy) {
  const stage = mkdtempSync(join(tmpdir(), "ferrule-pack-"));
  copy(stage);
  for (const name of readdirSync(".").filter((name) => /^(LICENSE|README)/.test(name))) {
    cpSync(name, join(stage, name));
  }
  writeFileSync(join(stage, "package.json"), `${JSON.stringify(manifest, null, 2)}\n`);
  const env = { ...process.env, npm_config_pack_destination: destination };
  execSync("npm pack --loglevel=error", { cwd: stage, env, stdio: "inherit" });
  rmSync(stage, { recursive: true });
}

const { scripts, devDependencies, ...main } = JSON.parse(readFileSync("package.json", "utf8"));
const { name, version, license } = main;
const optional = PLATFORMS.map((platform) => [`${name}-${platform}`, version]);
pack({ ...main, optionalDependencies: Object.fromEntries(optional) }, (stage) => {
  const filter = (path) => !path.endsWith(".node");
  cpSync("build/node", join(stage, "build/node"), { recursive: true, filter });
});

const [os, cpu, library] = platform.split("-");
const binary = {
  name: `${name}-${platform}`,
  version,
  description: `The binary of ${name} for ${platform}`,
  license,
  os: [os],
  cpu: [cpu],
  libc: library && [library === "gnu" ? "glibc" : library],
  main: "ferrule.node",
};
pack(binary, (stage) => cpSync("build/node/ferrule.node", join(stage, "ferrule.node")));
