// The endpoint as a function from `Request` to `Response`, for Hono and its like.

import type { IncomingMessage } from "node:http";
import type { CoreObject } from "../object.js";
import { Body, type Header, type Incoming, type MountOptions, send } from "./exchange.js";

/** The second argument tells who is calling: `{ peer: address }`, or Hono's `c.env` on Node. */
export type FetchHandler = (request: Request, connection?: unknown) => Promise<Response>;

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
