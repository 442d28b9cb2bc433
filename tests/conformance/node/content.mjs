// Tools, resources and prompts that ask the client nothing.

import { setTimeout as delay } from "node:timers/promises";
import { audio, image, ToolError, text } from "ferrule-mcp";
import { z } from "zod";

const PIXEL = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==",
  "base64",
);
const SILENCE = Buffer.from(
  "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAIA+AAACABAAZGF0YQAAAAA=",
  "base64",
);

const embedded = (uri, mimeType, text) => ({ type: "resource", resource: { uri, mimeType, text } });
const user = (content) => ({ role: "user", content });

const CONTACT = JSON.parse(`{
  "$schema": "https://json-schema.org/draft/2020-12/schema",
  "type": "object",
  "$defs": {
    "address": {
      "$anchor": "addressDef",
      "type": "object",
      "properties": { "street": { "type": "string" }, "city": { "type": "string" } }
    }
  },
  "properties": {
    "name": { "type": "string" },
    "address": { "$ref": "#/$defs/address" },
    "contactMethod": { "type": "string", "enum": ["phone", "email"] },
    "phone": { "type": "string" },
    "email": { "type": "string" }
  },
  "allOf": [{ "anyOf": [{ "required": ["phone"] }, { "required": ["email"] }] }],
  "if": { "properties": { "contactMethod": { "const": "phone" } }, "required": ["contactMethod"] },
  "then": { "required": ["phone"] },
  "else": { "required": ["email"] },
  "additionalProperties": false
}`);

function addTools(tool) {
  tool("test_simple_text", () => "This is a simple text response for testing.");
  tool("test_image_content", () => image(PIXEL, "image/png"));
  tool("test_audio_content", () => audio(SILENCE, "audio/wav"));
  tool("test_embedded_resource", () => ({
    content: [
      embedded("test://embedded-resource", "text/plain", "This is an embedded resource content."),
    ],
  }));
  tool("test_multiple_content_types", () => [
    "Multiple content types test:",
    image(PIXEL, "image/png"),
    embedded("test://mixed-content-resource", "application/json", '{"test":"data","value":123}'),
  ]);
  tool("test_error_handling", () => {
    throw new ToolError("This tool intentionally returns an error for testing");
  });
  tool("json_schema_2020_12_tool", (contact) => contact, { inputSchema: CONTACT });
  tool("test_header_parameter", ({ region }) => `Region: ${region}`, {
    inputSchema: z.object({ region: z.string().meta({ "x-mcp-header": "Region" }) }),
  });
  for (const name of ["test_logging_tool", "test_tool_with_logging"]) {
    tool(name, async (ctx) => {
      ctx.info("Tool execution started");
      ctx.info(await delay(50, "Tool processing data"));
      ctx.info(await delay(50, "Tool execution completed"));
      return "Logged three messages.";
    });
  }
  tool("test_tool_with_progress", async (ctx) => {
    ctx.reportProgress(0, 100);
    for (const done of [50, 100]) ctx.reportProgress(await delay(50, done), 100);
    return "Reported progress.";
  });
  tool("test_reconnection", (ctx) => {
    ctx.closeStream();
    return delay(100, "Answered after the stream was closed.");
  });
}

function addResources(server) {
  const resource = (name, path, mimeType, read) =>
    server.registerResource(name, `test://${path}`, { description: name, mimeType }, read);
  const sentence = "This is the content of the static text resource.";
  resource("Watched", "watched-resource", "text/plain", () => "Watched content.");
  resource("Static text", "static-text", "text/plain", () => sentence);
  resource("Static binary", "static-binary", "image/png", () => PIXEL);
  resource("Template", "template/{id}/data", "application/json", (_uri, { id }) => ({
    id,
    templateTest: true,
    data: `Data for ID: ${id}`,
  }));
}

function addPrompts(server) {
  const prompt = (name, argsSchema, get) =>
    server.registerPrompt(name, { description: name, argsSchema }, get);
  prompt("test_simple_prompt", undefined, () => "This is a simple prompt for testing.");
  prompt(
    "test_prompt_with_arguments",
    { arg1: z.string(), arg2: z.string() },
    ({ arg1, arg2 }) => `Prompt with arguments: arg1='${arg1}', arg2='${arg2}'`,
  );
  prompt("test_prompt_with_embedded_resource", { resourceUri: z.string() }, ({ resourceUri }) => [
    user(embedded(resourceUri, "text/plain", "Embedded resource content for testing.")),
    user(text("Please process the embedded resource above.")),
  ]);
  prompt("test_prompt_with_image", undefined, () => [
    user(image(PIXEL, "image/png")),
    user(text("Please analyze the image above.")),
  ]);
  server.registerCompletion(({ argument }) =>
    ["paris", "park", "party"].filter((word) => word.startsWith(argument.value)),
  );
}

export function addContent(server, tool) {
  addTools(tool);
  addResources(server);
  addPrompts(server);
  const passing = () => "This comes and goes.";
  tool("test_trigger_tool_change", () => tool("passing", passing).remove());
  tool("test_trigger_prompt_change", () => server.registerPrompt("passing", {}, passing).remove());
}
