// Content blocks that a tool can return as they are, alone or in an array.

import { encode } from "./json.js";
import type { AudioContent, ImageContent, TextContent } from "./protocol.js";

// Tells a block from data that happens to look like one, and holds any Base64 that was made here.
// Symbols never reach JSON.
const BLOCK = Symbol.for("ferrule.block");

function block<const T extends object>(members: T): T {
  return Object.defineProperty(members, BLOCK, { value: "data" in members && members.data });
}

export function isBlock(value: unknown): boolean {
  return typeof value === "object" && value !== null && BLOCK in value;
}

/** The JSON of a list of blocks. Our own Base64 has nothing to escape, and looking costs most of a call. */
export function encodeBlocks(blocks: unknown[]): string {
  const one = (item: unknown): string => {
    const { data, [BLOCK]: ours, ...rest } = Object(item) as { data?: unknown; [BLOCK]?: unknown };
    if (typeof ours !== "string" || data !== ours || !("type" in rest)) return encode(item ?? null);
    return `{"data":"${ours}",${encode(rest).slice(1)}`;
  };
  return `[${blocks.map(one).join(",")}]`;
}

function base64(bytes: Uint8Array): string {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString("base64");
}

export function text(text: string): TextContent {
  return block({ type: "text", text });
}

export function image(bytes: Uint8Array, mimeType: string): ImageContent {
  return block({ type: "image", data: base64(bytes), mimeType });
}

export function audio(bytes: Uint8Array, mimeType: string): AudioContent {
  return block({ type: "audio", data: base64(bytes), mimeType });
}
