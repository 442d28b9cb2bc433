// The public surface of `ferrule-mcp`.

import { command } from "./bridge.js";

export type { CompletionHandler } from "./catalog.js";
export { Client, type ConnectionInfo, type Target, type Task } from "./client.js";
export { audio, image, text } from "./content.js";
export type { Context, Elicited, QuestionOptions, RequestInfo } from "./context.js";
export type { Completer, Lister, PromptConfig, ResourceConfig, ToolConfig } from "./entries.js";
export { completable, ResourceTemplate } from "./entries.js";
export type { Delivery, ErrorKind, HttpFailure } from "./errors.js";
export {
  AuthError,
  ConnectionError,
  FerruleError,
  MCPError,
  TimeoutError,
  ToolError,
} from "./errors.js";
export { Host, type ModelApi, type ServerStatus } from "./host.js";
export type { Middleware, Next } from "./middleware.js";
export type { MountOptions } from "./mount/exchange.js";
export type { FetchHandler } from "./mount/fetch.js";
export type { FastifyPlugin, NodeHandler } from "./mount/node.js";
export type * from "./options.js";
export type * from "./protocol.js";
export type { Registration } from "./registration.js";
export { type Infer, type Schema, type StandardSchema, withJsonSchema } from "./schema.js";
export type { ResourceHandler, RouteRequest, TemplateHandler } from "./server.js";
export { Server, Server as McpServer } from "./server.js";
export type { CallToolParams, Session } from "./session.js";
export type { Subscription } from "./subscription.js";

export const version: string = command("version");

/**
 * The absolute form of `path` within `root`. Throws a `ToolError` if it leads outside, whether
 * through `..` or a symbolic link.
 */
export function confine(root: string, path: string): string {
  return command("confine", { root, path });
}
