// The server that the conformance suite's scenarios describe. It also runs as one replica beside the
// other languages' servers, so it lists the same entries in the same order as they do.

import { Server } from "ferrule-mcp";
import { nodeOptions } from "../../fixtures/node/options.mjs";
import { addContent } from "./content.mjs";
import { addQuestions } from "./questions.mjs";
import { addTasks } from "./tasks.mjs";

const server = new Server({
  name: "ferrule-conformance",
  version: "1.0.0",
  ...nodeOptions(JSON.parse(process.env.FERRULE_SERVER_OPTIONS || "{}")),
});

// The suite asks every entry for a description.
const tool = (name, handler, config) =>
  server.registerTool(name, { description: `Serves the check of ${name}.`, ...config }, handler);

addContent(server, tool);
addQuestions(server, tool);
addTasks(tool);

await server.run({ transport: "http", port: Number(process.argv[2]) });
