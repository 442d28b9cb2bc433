#!/usr/bin/env node
// The `ferrule` command, which is written in Rust and runs inside the addon.

import { addon } from "./addon.js";

// Node's own handlers would end the process before the command has stopped its servers. Removing
// the last listener of a signal takes them away.
for (const signal of ["SIGINT", "SIGTERM"]) {
  process.on(signal, () => undefined).removeAllListeners(signal);
}

process.exit(addon.runCli(process.argv.slice(2)));
