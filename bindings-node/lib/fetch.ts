// Carries a client's requests on the user's own `fetch`.

import { FerruleError } from "./errors.js";
import type { Fetch, Question } from "./options.js";

interface Action {
  action: "send" | "read" | "close";
  id: number;
  method: string;
  url: string;
  headers: [string, string][];
  body: string | null;
}

interface Exchange {
  ending: AbortController;
  reader?: ReadableStreamDefaultReader<Uint8Array>;
}

/** The core's `http_client` callback. */
export function carriedBy(fetch: Fetch): (action: Action, question: Question) => Promise<unknown> {
  const open = new Map<number, Exchange>();

  function close(id: number): void {
    const exchange = open.get(id);
    open.delete(id);
    // A `fetch` that is no more than a function from request to response may ignore the signal.
    exchange?.reader?.cancel().catch(() => {});
    exchange?.ending.abort();
  }

  async function send({ id, method, url, headers, body }: Action) {
    const exchange: Exchange = { ending: new AbortController() };
    open.set(id, exchange);
    const { signal } = exchange.ending;
    const response = await fetch(url, { method, headers, body, signal, redirect: "manual" });
    if (signal.aborted) await response.body?.cancel();
    else exchange.reader = response.body?.getReader();
    return { status: response.status, headers: [...response.headers] };
  }

  async function read(id: number) {
    const part = (await open.get(id)?.reader?.read())?.value;
    return part && Buffer.from(part.buffer, part.byteOffset, part.byteLength).toString("base64");
  }

  return async (request, { signal }) => {
    const { action, id } = request;
    if (action === "close") return close(id);
    // A client that has been collected cannot be sent `close`.
    signal.addEventListener("abort", () => close(id));
    try {
      return await (action === "send" ? send(request) : read(id));
    } catch (error) {
      throw new FerruleError("connection", String((error as Error | null)?.cause ?? error));
    }
  };
}
