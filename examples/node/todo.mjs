// A to-do list, kept in memory. Clients can subscribe to todo://list, and a delete asks the user.
//
//     node examples/node/todo.mjs

import { Server, ToolError } from "ferrule-mcp";
import { z } from "zod";

const LIST = "todo://list";
const items = new Map();
let lastId = 0;

const server = new Server({ name: "todo", version: "1.0.0" });
const byId = z.object({ id: z.int().describe(`From add, or from ${LIST}`) });

function find(id) {
  if (!items.has(id)) throw new ToolError(`There is no item ${id}. Read ${LIST} for the ids.`);
  return items.get(id);
}

function save(item) {
  items.set(item.id, item);
  server.notifyResourceUpdated(LIST);
  return item;
}

server.registerResource(
  "list",
  LIST,
  { description: "Every item.", mimeType: "application/json" },
  () => [...items.values()],
);

server.registerTool(
  "add",
  { description: "Add an item.", inputSchema: z.object({ title: z.string().min(1) }) },
  ({ title }) => save({ id: ++lastId, title, done: false }),
);

server.registerTool(
  "finish",
  { description: "Mark an item as done.", inputSchema: byId },
  ({ id }) => save({ ...find(id), done: true }),
);

server.registerTool(
  "delete",
  {
    description: "Delete an item, if the user agrees.",
    inputSchema: byId,
    annotations: { destructiveHint: true },
  },
  async ({ id }, ctx) => {
    const { title } = find(id);
    if (!(await ctx.confirm(`Delete "${title}"?`))) return `Kept "${title}".`;
    items.delete(id);
    server.notifyResourceUpdated(LIST);
    return `Deleted "${title}".`;
  },
);

await server.run();
