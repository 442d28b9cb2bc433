// The types of every option. Times are milliseconds and sizes are bytes. No code.

import type {
  CreateMessageParams,
  CreateMessageResult,
  ElicitParams,
  ElicitResult,
  Implementation,
  JsonObject,
  ListRootsResult,
  LoggingLevel,
  Message,
  Progress,
  Root,
  ToolAnnotations,
} from "./protocol.js";

export type Awaitable<T> = T | PromiseLike<T>;

export interface Principal {
  subject: string;
  scopes?: string[];
  claims?: JsonObject;
}

export interface LogRecord {
  level: "debug" | "info" | "warning" | "error";
  message: string;
}

export interface CacheHint {
  ttl: number;
  scope?: "private" | "public";
}

interface CommonOptions {
  /** Gets Ferrule's own log, which otherwise goes to stderr. */
  onLog?: (record: LogRecord) => void;
  /** Reads integers beyond `Number.MAX_SAFE_INTEGER` as BigInts instead of rounding them. */
  bigint?: boolean;
}

interface WireLimits {
  maxMessageSize?: number;
  maxDepth?: number;
  maxBuffered?: number;
}

interface AuditOptions {
  /** A file for JSON lines, or a function that gets each record. */
  audit?: string | ((record: JsonObject) => void);
  auditArguments?: boolean;
}

/** Guards that a server can set for every tool, and a tool for itself. */
export interface ToolLimits {
  timeout?: number;
  rateLimit?: { calls: number; per: number };
  maxConcurrency?: number;
  maxResultSize?: number;
}

export interface EntryOptions {
  timeout?: number;
  /** The scopes that a caller needs to see and use this. */
  scopes?: string[];
  /** Runs the handler again for each round of questions, instead of keeping it waiting. */
  replay?: boolean;
  /** Takes the place of an entry of the same name, which is an error otherwise. */
  replace?: boolean;
}

export interface ToolOptions extends EntryOptions, ToolLimits {
  /** Asks the user before the handler runs. A string is the question. */
  confirm?: boolean | string;
  cacheTtl?: number;
  task?: "optional" | "required";
  /** `manual` waits for `ctx.startTask()`. */
  taskStart?: "immediate" | "manual";
}

/** One of `tokens`, `jwt`, `introspection` and `verify`. */
export interface ServerAuth {
  tokens?: Record<string, string | Omit<Principal, "claims">>;
  jwt?: {
    issuer: string;
    audience?: string | string[];
    jwksUrl?: string;
    jwks?: JsonObject;
    algorithms?: string[];
    leeway?: number;
  };
  introspection?: {
    url: string;
    clientId?: string;
    clientSecret?: string;
    audience?: string;
    issuer?: string;
  };
  /** Gives the token's principal, or nothing to refuse it. */
  verify?: (token: string) => Awaitable<Principal | null | undefined>;
  resource?: string;
  authorizationServers?: string[];
  scopesSupported?: string[];
  requiredScopes?: string[];
  /** The scopes that each scope includes. */
  impliedScopes?: Record<string, string[]>;
  /** How long a token's verdict is remembered. */
  cacheTtl?: number;
}

export interface ServerOptions
  extends Implementation,
    CommonOptions,
    WireLimits,
    AuditOptions,
    ToolLimits {
  instructions?: string;
  capabilities?: JsonObject;
  versions?: string[];
  pageSize?: number;
  listCache?: CacheHint;
  /** Lets callers see the messages of all exceptions, or of these classes. */
  showErrors?: boolean | (string | (abstract new (...args: never[]) => Error))[];
  strictArguments?: boolean;
  auth?: ServerAuth;
  allowedOrigins?: string[];
  allowedHosts?: string[];
  allowAnonymous?: boolean;
  publicUrl?: string;
  metricsPath?: string;
  /** A Redis URL, for state that replicas share. */
  store?: string;
  storePrefix?: string;
  stateKeys?: string[];
  maxCalls?: number;
  maxSessions?: number;
  maxParked?: number;
  maxSubscriptions?: number;
  maxTasks?: number;
  sessionTimeout?: number;
  questionTimeout?: number;
  taskTtl?: number;
  readTimeout?: number;
  drainTimeout?: number;
}

export interface ListenOptions {
  host?: string;
  port?: number;
  path?: string;
  tls?: { certFile: string; keyFile: string; clientCaFile?: string };
}

export type RunOptions = { signal?: AbortSignal } & (
  | { transport?: "stdio" }
  | ({ transport: "http" } & ListenOptions)
);

export interface TokenStoreRequest {
  /** `lock` and `unlock` surround a refresh, for a store that processes share. */
  action: "load" | "save" | "delete" | "lock" | "unlock";
  key: string;
  value?: JsonObject;
}

export interface OAuthOptions {
  clientId?: string;
  clientSecret?: string;
  /** The only authorization server to use. `clientSecret` and `workload` need it. */
  issuer?: string;
  clientMetadataUrl?: string;
  clientName?: string;
  scopes?: string[];
  redirectUri?: string;
  resource?: string;
  dpop?: boolean;
  allowedHosts?: string[];
  /** Gives the URL that the browser was sent back to, or nothing to wait for it on loopback. */
  onAuthorize?: (request: { url: string }) => Awaitable<string | URL | null | undefined>;
  tokenFile?: string;
  tokenStore?: "memory" | ((request: TokenStoreRequest) => unknown);
  clientCredentials?: { privateKey?: string; algorithm?: string };
  enterprise?: {
    idpTokenEndpoint?: string;
    idpIssuer?: string;
    idpClientId: string;
    idToken: string | (() => Awaitable<string>);
  };
  workload?: { assertion?: string | (() => Awaitable<string>); assertionFile?: string };
}

export type ClientAuth =
  | { token: string }
  | { tokenCallback: (request: { rejected: boolean }) => Awaitable<string> }
  | { oauth: OAuthOptions };

export interface ProcessOptions {
  /** Laid over a small safe environment. */
  env?: Record<string, string | undefined>;
  cwd?: string;
  inheritEnv?: boolean;
  onStderr?: (line: string) => void;
}

export type Fetch = (url: string, init: RequestInit) => Promise<Response>;

export interface HttpOptions {
  /** Sends every request, OAuth's too. Proxies and certificates are then its business. */
  fetch?: Fetch;
  transport?: "auto" | "http" | "sse";
  headers?: Record<string, string>;
  auth?: ClientAuth;
  proxy?: string;
  caFiles?: string[];
  certFile?: string;
  keyFile?: string;
}

export interface Question {
  /** Aborts when the answer is no longer wanted: its call was given up, or the server withdrew it. */
  signal: AbortSignal;
}

export interface SessionOptions extends Omit<CommonOptions, "bigint">, WireLimits {
  name?: string;
  version?: string;
  capabilities?: JsonObject;
  /** `auto`, `modern`, `legacy`, or one revision. */
  protocol?: string;
  /** How long a call may go without progress. */
  timeout?: number;
  maxTimeout?: number;
  connectTimeout?: number;
  probeTimeout?: number;
  onElicit?: (params: ElicitParams, question: Question) => Awaitable<ElicitResult>;
  onSample?: (params: CreateMessageParams, question: Question) => Awaitable<CreateMessageResult>;
  onRoots?: (params: JsonObject, question: Question) => Awaitable<ListRootsResult>;
  roots?: Root[];
  onNotification?: (notification: Message) => void;
  logLevel?: LoggingLevel;
  reconnect?: boolean;
  cache?: boolean;
  checkOutput?: boolean;
}

export interface ClientOptions extends CommonOptions, SessionOptions, ProcessOptions, HttpOptions {
  /** Gives up connecting. */
  signal?: AbortSignal;
}

export interface CallOptions {
  timeout?: number;
  maxTimeout?: number;
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
  meta?: JsonObject;
  headers?: Record<string, string>;
  /** `false` gives a task's description instead of waiting for its result. */
  waitTask?: boolean;
}

export type PolicyAction = "allow" | "deny" | "ask";

export interface Approval {
  server: string;
  tool: string;
  name: string;
  arguments: JsonObject;
  annotations?: ToolAnnotations;
}

export interface HostOptions extends CommonOptions, AuditOptions {
  baseDir?: string;
  variables?: Record<string, string>;
  inputs?: Record<string, string>;
  startupTimeout?: number;
  lazy?: boolean;
  restart?: boolean;
  perCaller?: boolean;
  maxCallers?: number;
  callerTimeout?: number;
  trusted?: string[];
  policy?: {
    default?: PolicyAction;
    rules?: {
      action: PolicyAction;
      tool?: string;
      server?: string;
      annotations?: ToolAnnotations;
    }[];
  };
  onApprove?: (request: Approval, question: Question) => Awaitable<boolean>;
  /** Gets each message to and from each server. */
  onTraffic?: (traffic: { server: string; direction: string; text: string }) => void;
  search?: boolean;
  /** Options for the client of every server. */
  client?: SessionOptions;
  /** Gives up starting. */
  signal?: AbortSignal;
}
