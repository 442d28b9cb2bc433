// A server's HTTP endpoint inside someone else's web app: a request goes to the core as it is, and
// the response is streamed back at the reader's pace. This part is the same for every framework.

import { bridge, endExchange, exchange, saveAmbient } from "../bridge.js";
import type { CoreObject } from "../object.js";

export interface MountOptions {
  /** The path before `/mcp`. Express and Fastify know it by themselves. */
  prefix?: string;
}

export type Header = [name: string, value: string];

export interface Incoming {
  method: string;
  /** The whole path, with its query. */
  target: string;
  prefix: string;
  headers: Header[];
  peer: string | undefined;
  secure: boolean;
}

interface Head {
  status: number;
  headers: Header[];
}

interface Flow {
  pull(): void;
  /** Frees the exchange, and cancels it if the response is not complete. */
  end(): void;
}

export function send(
  server: CoreObject,
  { target, prefix: given, ...request }: Incoming,
  body: Uint8Array,
  receive: (head: Head | undefined, chunk: Buffer, last: boolean) => void,
): Flow {
  const [whole = "", ...queries] = target.split("?");
  let prefix = given.replace(/\/$/, "");
  // `app.use("/mcp", handler)` names the endpoint itself.
  if (whole.replace(/\/$/, "") === prefix) prefix = prefix.replace(/\/mcp$/, "");
  // Discovery documents lie outside the prefix.
  const path = whole.startsWith(`${prefix}/`) ? whole.slice(prefix.length) : whole;
  const head = JSON.stringify({ ...request, prefix, path, query: queries.join("?") });
  // Kept until the core releases it, since a handler may start after the response has ended.
  const context = saveAmbient();
  const op = exchange(
    (op) => bridge.http(server.handle, head, body, context, op),
    (head, chunk, last) => receive(head ? JSON.parse(head) : undefined, chunk, last),
  );
  return { pull: () => bridge.pull(op), end: () => endExchange(op) };
}

/** Collects a body up to just past the limit, which is enough for the core to refuse it. */
export class Body {
  readonly #chunks: Uint8Array[] = [];
  readonly #most: number;
  #size = 0;

  constructor(server: CoreObject) {
    this.#most = bridge.maxMessageSize(server.handle) + 1;
  }

  /** Whether there is room for more. */
  add(chunk: Uint8Array): boolean {
    this.#chunks.push(chunk);
    this.#size += chunk.length;
    return this.#size < this.#most;
  }

  bytes(): Buffer {
    return Buffer.concat(this.#chunks, Math.min(this.#size, this.#most));
  }
}
