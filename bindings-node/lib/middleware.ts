// Runs an author's middleware around the rest of a request.

import { ambients, saveAmbient } from "./bridge.js";
import { type Context, OPERATE } from "./context.js";
import { encode, type Parse, parseExact } from "./json.js";
import type { Awaitable } from "./options.js";
import type { JsonObject, Message } from "./protocol.js";

export type Next = (params?: JsonObject) => Promise<JsonObject>;
export type Middleware = (request: Message, next: Next, ctx: Context) => Awaitable<unknown>;

export function around(middleware: Middleware, parse: Parse) {
  return async (request: Message, ctx: Context): Promise<unknown> => {
    let passed: Promise<JsonObject> | undefined;
    let original = "";
    const read: Parse = (text) => {
      original = text;
      return parse(text);
    };
    const next: Next = (params) => {
      const context = saveAmbient();
      passed = ctx[OPERATE]<JsonObject>("next", { params, context }, read);
      return passed.finally(() => ambients.delete(context));
    };
    // Middleware that only looks need not hand the result on.
    const result = (await middleware(request, next, ctx)) ?? (await passed);
    return parse === parseExact ? result : withDigits(result, original);
  };
}

/** Without `bigint`, long integers were rounded on the way in. Members left alone get theirs back. */
function withDigits(result: unknown, original: string): unknown {
  if (typeof result !== "object" || result === null || !/\d{16}/.test(original)) return result;
  const [rounded, exact] = [JSON.parse(original), parseExact(original) as JsonObject];
  const members = Object.entries(result).map(([name, value]) => {
    const same =
      Object.hasOwn(rounded, name) && encode([value]) === JSON.stringify([rounded[name]]);
    return [name, same ? exact[name] : value];
  });
  return Object.fromEntries(members);
}
