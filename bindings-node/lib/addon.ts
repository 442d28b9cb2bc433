// Finds the native addon for this platform, and says what it exports.

import { createRequire } from "node:module";

/** A server, client or host inside the core. It is freed when it is collected. */
export type Handle = { readonly native: unique symbol };

export type Dispatch = (
  kind: number,
  key: number,
  id: number,
  text: string,
  extra: number | Buffer,
) => void;

/** A failure is thrown as an `Error` whose message is the core's error as JSON. */
export interface NativeBridge {
  drain(dispatch: Dispatch): void;
  server(options: string): Handle;
  client(options: string): Handle;
  inMemory(server: Handle, options: string): Handle;
  host(options: string): Handle;
  maxMessageSize(server: Handle): number;
  command(object: Handle, name: string, args: string): string;
  start(object: Handle, name: string, args: string, op: number): void;
  callTool(object: Handle, name: string, args: string, options: string, op: number): void;
  mount(server: Handle, upstream: Handle, options: string, op: number): void;
  http(server: Handle, head: string, body: Uint8Array, context: number, op: number): void;
  pull(op: number): void;
  cancel(op: number): void;
  answer(id: number, ok: boolean, json: string): void;
  callCommand(call: number, name: string, args: string): string;
  callStart(call: number, name: string, args: string, op: number): void;
  arguments(call: number): string | null;
  repaired(call: number): string | null;
  incident(call: number): string | null;
  isCancelled(call: number): boolean;
  progress(call: number, progress: number, total?: number, message?: string): void;
  finish(call: number, kind: number, text: string): void;
  finishBytes(call: number, bytes: Uint8Array): void;
}

interface Addon {
  Bridge: new (wake: () => void) => NativeBridge;
  command(name: string, args: string): string;
  runCli(args: string[]): number;
}

// A bundler leaves this `require` alone, so what it loads stays external. In a CommonJS bundle
// `import.meta` is empty.
export const load = createRequire(import.meta.url ?? __filename);

function loadAddon(): Addon {
  const platform = `${process.platform}-${process.arch}`;
  const libraries = process.platform === "linux" ? ["-gnu", "-musl"] : [""];
  const packages = libraries.map((library) => `ferrule-mcp-${platform}${library}`);
  const faults: string[] = [];
  // A build from source lies beside this file, or in the package if this file was bundled.
  for (const name of ["./ferrule.node", ...packages, "ferrule-mcp/ferrule.node"]) {
    try {
      return load(name);
    } catch (error) {
      const { code, message } = error as NodeJS.ErrnoException;
      if (code !== "MODULE_NOT_FOUND") faults.push(`\n${name}: ${message}`);
    }
  }
  throw new Error(
    `ferrule-mcp has no working binary for ${platform}. Install ${packages.join(" or ")} ` +
      "(npm leaves it out with --omit=optional, or with a lock file from another system), " +
      `or install ferrule-mcp from its git URL to build one.${faults.join("")}`,
  );
}

export const addon = loadAddon();
