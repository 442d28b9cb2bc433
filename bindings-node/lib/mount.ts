// A server's HTTP endpoint inside someone else's web app: requests of `node:http` and of `fetch`
// go to the core as they are, and its response is streamed back at the reader's pace.

import type { IncomingMessage, ServerResponse } from "node:http";
import { ambients, bridge, endExchange, exchange, saveAmbient } from "./bridge.js";
import type { CoreObject } from "./object.js";

export interface MountOptions {
  /** The path before `/mcp`. Express and Fastify know it by themselves. */
  prefix?: string;
}

/** What Express and its body parsers add. */
type AppRequest = IncomingMessage & { baseUrl?: string; originalUrl?: string; body?: unknown };

export type NodeHandler = (request: IncomingMessage, response: ServerResponse) => void;

/** The second argument tells who is calling: `{ peer: address }`, or Hono's `c.env` on Node. */
export type FetchHandler = (request: Request, connection?: unknown) => Promise<Response>;

// biome-ignore lint/suspicious/noExplicitAny: Fastify's own types, without depending on them
export type FastifyPlugin = (app: any) => Promise<void>;

type Header = [name: string, value: string];

interface Incoming {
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

function send(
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
  const context = saveAmbient();
  const op = exchange(
    (op) => bridge.http(server.handle, head, body, context, op),
    (head, chunk, last) => {
      if (last) ambients.delete(context);
      receive(head ? JSON.parse(head) : undefined, chunk, last);
    },
  );
  return {
    pull: () => bridge.pull(op),
    end: () => {
      ambients.delete(context);
      endExchange(op);
    },
  };
}

/** Collects a body up to just past the limit, which is enough for the core to refuse it. */
class Body {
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

// With events, since a stream's async iterator costs several microseconds for each request.
function readBody(server: CoreObject, request: IncomingMessage): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const body = new Body(server);
    const end = () => resolve(body.bytes());
    const add = (chunk: Buffer) => {
      if (body.add(chunk)) return;
      request.off("data", add).pause();
      end();
    };
    request.on("data", add).on("end", end).on("error", reject).resume();
  });
}

/** The body that a parser such as `express.json()` has already taken from the stream. */
function parsedBody({ body = "" }: AppRequest): Uint8Array {
  if (body instanceof Uint8Array) return body;
  return Buffer.from(typeof body === "string" ? body : JSON.stringify(body));
}

async function serveNode(
  server: CoreObject,
  prefix: string | undefined,
  request: AppRequest,
  response: ServerResponse,
): Promise<void> {
  const { rawHeaders, socket } = request;
  const headers: Header[] = [];
  for (let at = 0; at < rawHeaders.length; at += 2) {
    headers.push([rawHeaders[at], rawHeaders[at + 1]] as Header);
  }
  const incoming = {
    method: request.method as string,
    target: (request.originalUrl ?? request.url) as string,
    prefix: prefix ?? request.baseUrl ?? "",
    headers,
    peer: socket.remoteAddress,
    secure: "encrypted" in socket,
  };
  const body = request.readableEnded ? parsedBody(request) : await readBody(server, request);
  if (response.destroyed) return;
  // The rest of a body that is too large is never read, so its connection cannot be used again.
  if (!request.complete) response.setHeader("connection", "close");
  const flow = send(server, incoming, body, (head, chunk, last) => {
    if (response.headersSent && head) return flow.end();
    if (head) {
      response.statusCode = head.status;
      for (const [name] of head.headers) if (name !== "vary") response.removeHeader(name);
      for (const [name, value] of head.headers) response.appendHeader(name, value);
      if (!last) response.flushHeaders();
    }
    if (last) response.end(chunk);
    else if (chunk.length === 0 || response.write(chunk)) flow.pull();
    else response.once("drain", flow.pull);
  });
  response.once("close", flow.end);
}

export function nodeHandler(server: CoreObject, { prefix }: MountOptions = {}): NodeHandler {
  return (request, response) => {
    serveNode(server, prefix, request, response).catch((error) => response.destroy(error));
  };
}

interface FastifyReply {
  raw: ServerResponse;
  getHeaders(): Record<string, string | string[] | number | undefined>;
  hijack(): void;
}

export function fastifyPlugin(server: CoreObject): FastifyPlugin {
  return async (app) => {
    const serve = nodeHandler(server, { prefix: app.prefix });
    // Within this plugin only: the core reads the body, under its own limits.
    app.removeAllContentTypeParsers();
    app.addContentTypeParser("*", (_request: unknown, _body: unknown, done: () => void) => done());
    app.all("/*", (request: { raw: IncomingMessage }, reply: FastifyReply) => {
      for (const [name, value] of Object.entries(reply.getHeaders())) {
        if (value !== undefined) reply.raw.setHeader(name, value);
      }
      reply.hijack();
      serve(request.raw, reply.raw);
    });
  };
}

export function fetchHandler(server: CoreObject, { prefix = "" }: MountOptions = {}): FetchHandler {
  return async (request, connection) => {
    const url = new URL(request.url);
    const known = (connection ?? {}) as { peer?: string; incoming?: IncomingMessage };
    const headers: Header[] = [...request.headers];
    if (!request.headers.has("host")) headers.push(["host", url.host]);
    const incoming = {
      method: request.method,
      target: url.pathname + url.search,
      prefix,
      headers,
      peer: known.peer ?? known.incoming?.socket.remoteAddress,
      secure: url.protocol === "https:",
    };
    const body = new Body(server);
    for await (const chunk of request.body ?? []) if (!body.add(chunk)) break;
    request.signal.throwIfAborted();
    return respond(server, incoming, body.bytes(), request);
  };
}

function respond(server: CoreObject, incoming: Incoming, body: Uint8Array, request: Request) {
  return new Promise<Response>((resolve, reject) => {
    let stream: ReadableStreamDefaultController<Uint8Array> | undefined;
    // The stream's `pull` is called again only when its promise has settled.
    let arrived: (() => void) | undefined;
    const abort = () => {
      flow.end();
      stream?.close();
      reject(request.signal.reason);
    };
    const pull = () => {
      flow.pull();
      return new Promise<void>((resolve) => {
        arrived = resolve;
      });
    };
    const flow = send(server, incoming, body, (head, chunk, last) => {
      if (last) request.signal.removeEventListener("abort", abort);
      if (head && last) return resolve(new Response(chunk.length ? chunk : null, head));
      if (head) {
        const start = (controller: typeof stream) => {
          stream = controller;
        };
        const cancel = () => {
          stream = undefined;
          flow.end();
        };
        resolve(new Response(new ReadableStream({ start, pull, cancel }), head));
      }
      if (chunk.length) stream?.enqueue(chunk);
      if (last) stream?.close();
      else if (!head && !chunk.length) return flow.pull();
      arrived?.();
    });
    request.signal.addEventListener("abort", abort);
  });
}
