// Ferrule's Node server.

import { image, Server } from "ferrule-mcp";
import * as shared from "../shared/work.js";

const { adding, mode, seeded, work, z } = shared;
const limits = work === "task" ? { taskTtl: 1000, maxTasks: 1_000_000 } : {};
const server = new Server({ name: "node", ...limits });
for (const tool of shared.tools()) server.registerTool(...tool);
for (const [name, uri, text] of shared.resources())
  server.registerResource(name, uri, {}, () => text);

const extras = {
  templates() {
    for (const n of shared.range(shared.size)) {
      server.registerResource(
        `n${n}`,
        `note://n${n}/{text}`,
        {},
        (_, { text }) => `note ${n} ${text}`,
      );
    }
  },
  prompt: () =>
    server.registerPrompt(
      "review",
      { argsSchema: { text: z.string() } },
      ({ text }) => `Review ${text}`,
    ),
  image: () => server.registerTool("image", {}, () => image(shared.picture, "image/png")),
  task: () =>
    server.registerTool("task", { ...adding, task: "required" }, ({ a, b }) => ({ result: a + b })),
  progress: () =>
    server.registerTool("progress", adding, ({ a, b }, ctx) => {
      for (let step = 1; step <= 10; step++) ctx.reportProgress(step, 10);
      return { result: a + b };
    }),
  ask() {
    const answer = z.object({ b: z.int() });
    server.registerTool("ask", seeded, async ({ a }, ctx) => ({
      result: a + (await ctx.elicit("And b?", answer)).data.b,
    }));
  },
  touch() {
    server.registerResource("n0", "note://n0", {}, () => "note 0");
    server.registerTool("touch", adding, ({ a, b }) => {
      server.notifyResourceUpdated("note://n0");
      return { result: a + b };
    });
  },
};
extras[work]?.();

const tls = mode === "https" ? { certFile: "cert.pem", keyFile: "key.pem" } : undefined;
if (mode === "stdio") await server.run();
else if (mode === "mounted") await shared.listen(server.nodeHandler());
else await server.run({ transport: "http", port: Number(shared.port), tls });
