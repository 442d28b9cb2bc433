// Content blocks that a tool can return as they are, alone or in an array.

import type { AudioContent, ImageContent, TextContent } from "./protocol.js";

// Tells a block from data that happens to look like one. Symbols never reach JSON.
const BLOCK = Symbol.for("ferrule.block");

function block<const T extends object>(members: T): T {
  return Object.defineProperty(members, BLOCK, { value: true });
}

export function isBlock(value: unknown): boolean {
  return typeof value === "object" && value !== null && BLOCK in value;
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
