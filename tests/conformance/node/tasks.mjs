// Tools for the scenarios of the Tasks extension.

import { setTimeout as delay } from "node:timers/promises";
import { MCPError, ToolError } from "ferrule-mcp";
import { z } from "zod";
import { form, NAME } from "./questions.mjs";

export function addTasks(tool) {
  const task = "optional";
  tool("greet", ({ name }) => `Hello, ${name}!`, { inputSchema: NAME });
  tool(
    "slow_compute",
    ({ seconds, label }, { signal }) => delay(seconds * 1000, `Computed ${label}.`, { signal }),
    { task, inputSchema: { seconds: z.number(), label: z.string().default("it") } },
  );
  tool(
    "failing_job",
    async () => {
      throw new ToolError(await delay(1000, "The job failed."));
    },
    { task: "required" },
  );
  tool(
    "protocol_error_job",
    () => {
      throw new MCPError(-32603, "The job broke down.");
    },
    { task },
  );
  tool(
    "confirm_delete",
    async ({ filename }, ctx) => {
      const { data } = await ctx.elicit(`Delete ${filename}?`, { confirm: z.boolean() });
      return `${data?.confirm ? "Deleted" : "Kept"} ${filename}.`;
    },
    { task, inputSchema: { filename: z.string().default("it") } },
  );
  const questions = { name: form("Name?", "name"), confirm: form("Sure?", "confirm", "boolean") };
  tool("multi_input", (ctx) => ctx.ask(questions), { task });
  tool(
    "test_tool_with_task",
    async (ctx) => {
      const { data } = await ctx.elicit("What is your name?", NAME, { key: "user_name" });
      await ctx.startTask();
      return `Hello, ${data?.name}!`;
    },
    { task: "required", taskStart: "manual" },
  );
}
