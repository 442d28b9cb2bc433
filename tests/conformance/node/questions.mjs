// Handlers that ask the client something: the user, the model or its roots.

import { z } from "zod";

export const NAME = z.object({ name: z.string() });

export const form = (message, field, type = "string") => ({
  method: "elicitation/create",
  params: {
    message,
    requestedSchema: { type: "object", properties: { [field]: { type } }, required: [field] },
  },
});

const question = (text, maxTokens = 100) => ({
  messages: [{ role: "user", content: { type: "text", text } }],
  maxTokens,
});

const options = (...titles) => titles.map((title, at) => ({ const: `value${at + 1}`, title }));
const plain = { type: "string", enum: ["option1", "option2", "option3"] };

const FORMS = {
  test_elicitation_sep1034_defaults: {
    name: { type: "string", default: "John Doe" },
    age: { type: "integer", default: 30 },
    score: { type: "number", default: 95.5 },
    status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
    verified: { type: "boolean", default: true },
  },
  test_elicitation_sep1330_enums: {
    untitledSingle: plain,
    titledSingle: {
      type: "string",
      oneOf: options("First Option", "Second Option", "Third Option"),
    },
    legacyEnum: {
      type: "string",
      enum: ["opt1", "opt2", "opt3"],
      enumNames: ["Option One", "Option Two", "Option Three"],
    },
    untitledMulti: { type: "array", items: plain },
    titledMulti: {
      type: "array",
      items: { anyOf: options("First Choice", "Second Choice", "Third Choice") },
    },
  },
};

// By the capability that each needs.
const QUESTIONS = {
  elicitation: ["user_name", form("What is your name?", "name")],
  sampling: [
    "greeting",
    { method: "sampling/createMessage", params: question("Generate a greeting", 50) },
  ],
  roots: ["client_roots", { method: "roots/list", params: {} }],
};

const report = ({ action, content = {} }) => `action=${action}, content=${JSON.stringify(content)}`;

async function greet(ctx) {
  const { data, action } = await ctx.elicit("What is your name?", NAME, { key: "user_name" });
  return `Hello, ${data?.name ?? action}!`;
}

function confirmWithState(ctx) {
  const { requestState, inputResponses } = ctx.request;
  if (requestState === "asked" && inputResponses?.confirm) return "state-ok";
  const inputRequests = { confirm: form("Please confirm", "ok", "boolean") };
  return { resultType: "input_required", inputRequests, requestState: "asked" };
}

export function addQuestions(server, tool) {
  tool(
    "test_sampling",
    async ({ prompt }, ctx) => `LLM response: ${(await ctx.sample(question(prompt))).content.text}`,
    { inputSchema: { prompt: z.string() } },
  );
  const account = z.object({ username: z.string(), email: z.string() });
  tool(
    "test_elicitation",
    async ({ message }, ctx) => `User response: ${report(await ctx.elicit(message, account))}`,
    { inputSchema: { message: z.string() } },
  );
  for (const [name, properties] of Object.entries(FORMS)) {
    tool(name, async (ctx) => {
      const answer = await ctx.elicit("Please fill this in.", { type: "object", properties });
      return `Elicitation completed: ${report(answer)}`;
    });
  }

  const asking = (name, handler) => tool(`test_input_required_result_${name}`, handler);
  asking("tampered_state", confirmWithState);
  tool("test_streaming_elicitation", greet);
  asking("elicitation", greet);
  tool("test_missing_capability", async (ctx) => (await ctx.sample(question("Hello?"))).model);
  asking("sampling", async (ctx) => {
    const params = question("What is the capital of France?");
    return (await ctx.sample(params, { key: "capital_question" })).content.text;
  });
  asking("list_roots", (ctx) => ctx.listRoots({ key: "client_roots" }));
  asking("request_state", confirmWithState);
  asking("multiple_inputs", (ctx) => ctx.ask(Object.fromEntries(Object.values(QUESTIONS))));
  asking("capabilities", (ctx) => {
    const offered = Object.keys(QUESTIONS).filter((name) => ctx.request.clientCapabilities[name]);
    return ctx.ask(Object.fromEntries(offered.map((name) => QUESTIONS[name])));
  });
  asking("multi_round", async (ctx) => {
    const first = await ctx.elicit("Step 1: What is your name?", NAME, { key: "step1" });
    const color = z.object({ color: z.string() });
    const second = await ctx.elicit("Step 2: What is your favorite color?", color, {
      key: "step2",
    });
    return `${first.data?.name} likes ${second.data?.color}.`;
  });

  const description = "Asks for its context.";
  server.registerPrompt("test_input_required_result_prompt", { description }, async (ctx) => {
    const message = "What context should the prompt use?";
    const { data } = await ctx.elicit(message, { context: z.string() }, { key: "user_context" });
    return `Use this context: ${data?.context}`;
  });
}
