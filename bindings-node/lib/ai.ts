// The adapter for the Vercel AI SDK, imported as `ferrule-mcp/ai`.

import { dynamicTool, jsonSchema, type ToolSet } from "ai";
import type { CallOptions } from "./options.js";
import type { CallToolResult, ContentBlock, JsonObject } from "./protocol.js";
import type { Session } from "./session.js";

function modelPart(block: ContentBlock) {
  if (block.type === "text") return { type: "text", text: block.text } as const;
  if (block.type === "image" || block.type === "audio") {
    const type = block.type === "image" ? "image-data" : "file-data";
    return { type, data: block.data, mediaType: block.mimeType } as const;
  }
  return { type: "text", text: JSON.stringify(block) } as const;
}

function modelOutput({ content, structuredContent, isError }: CallToolResult) {
  const parts = content.map(modelPart);
  if (isError) {
    const lines = parts.flatMap((part) => (part.type === "text" ? [part.text] : []));
    return { type: "error-text", value: lines.join("\n") } as const;
  }
  if (!parts.length && structuredContent !== undefined) {
    return { type: "text", value: JSON.stringify(structuredContent) } as const;
  }
  return { type: "content", value: parts } as const;
}

/** The tools of a client or a host, for `generateText({ tools })` and `streamText`. */
export async function aiTools(source: Session, options?: CallOptions): Promise<ToolSet> {
  const { tools } = await source.listTools(options);
  const entries = tools.map(({ name, title, description, inputSchema }) => [
    name,
    dynamicTool({
      title,
      description,
      inputSchema: jsonSchema({ properties: {}, ...inputSchema }),
      execute: (input, { abortSignal: signal = options?.signal }) =>
        source.callTool({ name, arguments: input as JsonObject }, { ...options, signal }),
      toModelOutput: ({ output }) => modelOutput(output as CallToolResult),
    }),
  ]);
  return Object.fromEntries(entries);
}
