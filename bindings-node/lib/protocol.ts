// The types of MCP's own objects, in the specification's spelling. No code.

export type JsonObject = { [key: string]: unknown };
export type JsonSchema = JsonObject;

export interface Extensible {
  _meta?: JsonObject;
}

export interface Icon {
  src: string;
  mimeType?: string;
  sizes?: string[];
  theme?: "light" | "dark";
}

export interface Described extends Extensible {
  title?: string;
  description?: string;
  icons?: Icon[];
}

export interface Implementation {
  name: string;
  version?: string;
  title?: string;
  description?: string;
  websiteUrl?: string;
  icons?: Icon[];
}

export type Role = "user" | "assistant";

export interface Annotations {
  audience?: Role[];
  priority?: number;
  lastModified?: string;
}

interface Block<Type> extends Extensible {
  type: Type;
  annotations?: Annotations;
}

export type TextContent = Block<"text"> & { text: string };
export type ImageContent = Block<"image"> & { data: string; mimeType: string };
export type AudioContent = Block<"audio"> & { data: string; mimeType: string };
export type ResourceLink = Block<"resource_link"> & Resource;
export type EmbeddedResource = Block<"resource"> & { resource: ResourceContents };
export type ContentBlock =
  TextContent | ImageContent | AudioContent | ResourceLink | EmbeddedResource;

export interface ToolAnnotations {
  title?: string;
  readOnlyHint?: boolean;
  destructiveHint?: boolean;
  idempotentHint?: boolean;
  openWorldHint?: boolean;
}

export interface Tool extends Described {
  name: string;
  inputSchema: JsonSchema & { type: "object" };
  outputSchema?: JsonSchema;
  annotations?: ToolAnnotations;
}

export interface CallToolResult extends Extensible {
  content: ContentBlock[];
  // biome-ignore lint/suspicious/noExplicitAny: any JSON value, typed as `JSON.parse` types it
  structuredContent?: any;
  isError?: boolean;
}

export interface ResourceMetadata extends Described {
  mimeType?: string;
  size?: number;
  annotations?: Annotations;
}

export type Resource = ResourceMetadata & { name: string; uri: string };
export type ResourceTemplateInfo = ResourceMetadata & { name: string; uriTemplate: string };

export type ResourceContents = Extensible & { uri: string; mimeType?: string } & (
    | { text: string; blob?: undefined }
    | { blob: string; text?: undefined }
  );

export interface ReadResourceResult extends Extensible {
  contents: ResourceContents[];
}

export interface PromptArgument {
  name: string;
  title?: string;
  description?: string;
  required?: boolean;
}

export interface Prompt extends Described {
  name: string;
  arguments?: PromptArgument[];
}

export interface PromptMessage {
  role: Role;
  content: ContentBlock;
}

export interface GetPromptResult extends Extensible {
  description?: string;
  messages: PromptMessage[];
}

export interface CompleteParams {
  ref: { type: "ref/prompt"; name: string } | { type: "ref/resource"; uri: string };
  argument: { name: string; value: string };
  context?: { arguments?: Record<string, string> };
}

export interface CompleteResult extends Extensible {
  completion: { values: string[]; total?: number; hasMore?: boolean };
}

export type ElicitParams = Extensible & { message: string } & (
    | { mode?: "form"; requestedSchema: JsonSchema }
    | { mode: "url"; url: string }
  );

export interface ElicitResult extends Extensible {
  action: "accept" | "decline" | "cancel";
  content?: JsonObject;
}

export interface SamplingMessage {
  role: Role;
  content: ContentBlock | JsonObject | JsonObject[];
}

export interface CreateMessageParams extends JsonObject, Extensible {
  messages: SamplingMessage[];
  maxTokens: number;
  systemPrompt?: string;
  temperature?: number;
}

export interface CreateMessageResult extends SamplingMessage, Extensible {
  model: string;
  stopReason?: string;
}

export interface Root extends Extensible {
  uri: string;
  name?: string;
}

export interface ListRootsResult extends Extensible {
  roots: Root[];
}

/** A request or a notification, without its envelope. */
export interface Message {
  method: string;
  params?: JsonObject;
}

/** What a handler returns to ask questions itself, and be called again with the answers. */
export interface InputRequiredResult extends Extensible {
  resultType: "input_required";
  inputRequests?: Record<string, Message>;
  requestState?: string;
}

export interface TaskState extends JsonObject {
  taskId: string;
  status: "working" | "input_required" | "completed" | "failed" | "cancelled";
  statusMessage?: string;
}

export interface SubscriptionFilter extends JsonObject {
  toolsListChanged?: boolean;
  promptsListChanged?: boolean;
  resourcesListChanged?: boolean;
  resourceSubscriptions?: string[];
}

export interface Progress {
  progress: number;
  total?: number;
  message?: string;
}

export type LoggingLevel =
  "debug" | "info" | "notice" | "warning" | "error" | "critical" | "alert" | "emergency";
