// The endpoint for the requests of `node:http` and `node:http2`, and so for Express and Fastify.

import type { IncomingMessage, ServerResponse } from "node:http";
import type { CoreObject } from "../object.js";
import { Body, type Header, type MountOptions, send } from "./exchange.js";

/** What Express and its body parsers add. */
type AppRequest = IncomingMessage & { baseUrl?: string; originalUrl?: string; body?: unknown };

export type NodeHandler = (request: IncomingMessage, response: ServerResponse) => void;

// biome-ignore lint/suspicious/noExplicitAny: Fastify's own types, without depending on them
export type FastifyPlugin = (app: any) => Promise<void>;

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
  if (response.destroyed || socket.destroyed) return;
  // The rest of a body that is too large is never read, so its connection cannot be used again.
  // HTTP/2 has no such header, and loses only the stream.
  if (!request.complete && request.httpVersionMajor < 2) response.setHeader("connection", "close");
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
