// Searches the text files in one folder, and nowhere else.
//
//     node examples/node/search.mjs [FOLDER]

import { readdir, readFile, stat } from "node:fs/promises";
import { join, relative } from "node:path";
import { confine, Server, ToolError } from "ferrule-mcp";
import { z } from "zod";

const root = confine(process.argv[2] ?? ".", ".");
const LARGEST_FILE = 4 << 20;

// Symbolic links are neither files nor folders here, so none is followed out of the root.
async function* files(folder) {
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    if (entry.name.startsWith(".") || entry.name === "node_modules") continue;
    if (entry.isDirectory()) yield* files(join(folder, entry.name));
    else if (entry.isFile()) yield join(folder, entry.name);
  }
}

const server = new Server({ name: "search", version: "1.0.0" });

server.registerTool(
  "search",
  {
    description:
      "Find the lines that contain some text, whatever its case. " +
      "Hidden files, binary files, files over 4 MiB and node_modules are left out.",
    inputSchema: z.object({
      query: z.string().min(1),
      folder: z.string().default(".").describe("A subfolder to search"),
      limit: z.int().min(1).max(1000).default(20),
    }),
    outputSchema: z.object({
      matches: z.array(z.object({ path: z.string(), line: z.int(), text: z.string() })),
      more: z.boolean(),
    }),
    annotations: { readOnlyHint: true },
  },
  async ({ query, folder, limit }, { signal }) => {
    const start = confine(root, folder);
    const found = await stat(start).catch(() => undefined);
    if (!found?.isDirectory()) throw new ToolError(`${folder} is not a folder.`);
    const wanted = query.toLowerCase();
    const matches = [];
    for await (const file of files(start)) {
      if ((await stat(file)).size > LARGEST_FILE) continue;
      const content = await readFile(file, { encoding: "utf8", signal });
      if (content.includes("\0")) continue;
      for (const [index, text] of content.split("\n").entries()) {
        if (!text.toLowerCase().includes(wanted)) continue;
        if (matches.length === limit) return { matches, more: true };
        matches.push({
          path: relative(root, file),
          line: index + 1,
          text: text.trim().slice(0, 200),
        });
      }
    }
    return { matches, more: false };
  },
);

await server.run();
