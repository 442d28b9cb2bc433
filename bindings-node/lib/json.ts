// JavaScript values to JSON text and back, without the silent losses of `JSON.stringify`.

import { invalid } from "./errors.js";

// Stands in for a BigInt while it passes through the built-in functions. Random, so that no
// string from a peer can pose as one.
const MARK = `bigint${Math.random()}${Math.random()}:`.replaceAll(".", "");
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, "g");
// An escape, a quote or a number. Matching whole strings would overflow the stack on a long one.
const TOKEN = /\\.|"|-?\d[\d.eE+-]*/g;

/** JSON text, with BigInts as their digits. Refuses NaN, infinities, Maps and Sets by path. */
export function encode(value: unknown): string {
  let text: string | undefined;
  try {
    text = JSON.stringify(value);
  } catch {
    text = JSON.stringify(value, markBigInt).replace(MARKED, "$1");
  }
  if (text === undefined) throw invalid(`a value of type ${typeof value} has no JSON form`);
  // What was lost has turned into one of these two, so most values need no second look.
  if (text.includes("null") || text.includes("{}")) {
    const loss = findLoss(value);
    if (loss) throw invalid(`$${loss}`);
  }
  return text;
}

function markBigInt(_key: string, value: unknown): unknown {
  return typeof value === "bigint" ? MARK + value : value;
}

function findLoss(value: unknown): string | undefined {
  if (typeof value === "number") {
    return Number.isFinite(value) ? undefined : ` is ${value}, which JSON cannot hold`;
  }
  if (typeof value !== "object" || value === null) return undefined;
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) {
      const loss = findLoss(value[index]);
      if (loss) return `[${index}]${loss}`;
    }
    return undefined;
  }
  if (typeof (value as Date).toJSON === "function") return undefined;
  if (value instanceof Map) return " is a Map; convert it with Object.fromEntries";
  if (value instanceof Set) return " is a Set; convert it with Array.from";
  if (value instanceof Promise) return " is a Promise; await it";
  for (const key of Object.keys(value)) {
    const loss = findLoss((value as Record<string, unknown>)[key]);
    if (loss) return `.${key}${loss}`;
  }
  return undefined;
}

export type Parse = (text: string) => unknown;

/** Like `JSON.parse`, but an integer that a number cannot hold exactly becomes a BigInt. */
export function parseExact(text: string): unknown {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  let quoted = false;
  const marked = text.replace(TOKEN, (token) => {
    if (token === '"') quoted = !quoted;
    const long = !quoted && /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));
    return long ? `"${MARK}${token}"` : token;
  });
  return JSON.parse(marked, (_key, value) =>
    typeof value === "string" && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value,
  );
}

export function parserFor(bigint: boolean | undefined): Parse {
  return bigint ? parseExact : JSON.parse;
}
