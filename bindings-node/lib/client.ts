// The client of one server: how to reach it, and what only a single server can be asked.

import { bridge } from "./bridge.js";
import { invalid, MCPError } from "./errors.js";
import { carriedBy } from "./fetch.js";
import { attachIncident } from "./incidents.js";
import type { CallOptions, ClientOptions, HttpOptions, ProcessOptions } from "./options.js";
import type {
  CallToolResult,
  Implementation,
  JsonObject,
  LoggingLevel,
  Root,
  TaskState,
} from "./protocol.js";
import type { Server } from "./server.js";
import { type CallToolParams, Session } from "./session.js";
import { fromCore } from "./spelling.js";

/** A command, a URL, or a server in this process. */
export type Target =
  | readonly string[]
  | string
  | URL
  | Server
  | ({ command: string | readonly string[]; args?: readonly string[] } & ProcessOptions)
  | ({ url: string | URL } & HttpOptions);

export interface ConnectionInfo {
  connected: boolean;
  protocolVersion?: string;
  era?: "modern" | "legacy";
  serverInfo?: Implementation;
  capabilities?: JsonObject;
  instructions?: string;
  /** The server's process, if it is a child of this one. */
  pid?: number;
}

/** A tool call that goes on in the server. */
export interface Task {
  /** Absent if the server answered at once. */
  taskId?: string;
  result(options?: CallOptions): Promise<CallToolResult>;
}

// Not `instanceof`: a server from another copy of the package will do.
function isServer(target: Target): target is Server {
  return typeof target === "object" && target !== null && "registerTool" in target;
}

function targetMembers(target: Exclude<Target, Server>): object {
  if (typeof target === "string" || target instanceof URL) return { url: String(target) };
  if (Array.isArray(target)) return { command: target };
  if (typeof target !== "object" || target === null) {
    throw invalid('connect to a command such as ["node", "server.mjs"], a URL or a Server');
  }
  if (!("command" in target)) return target;
  const { command, args = [], ...rest } = target;
  return { command: [command, args].flat(), ...rest };
}

function withCarrier({ fetch, ...rest }: HttpOptions): object {
  return { ...rest, httpClient: fetch && carriedBy(fetch) };
}

export class Client extends Session {
  readonly #inProcess: boolean;

  private constructor(target: Target, { bigint, ...options }: ClientOptions) {
    super(
      (encode) =>
        isServer(target)
          ? bridge.inMemory(target.handle, encode(options))
          : bridge.client(encode(withCarrier({ ...options, ...targetMembers(target) }))),
      bigint,
    );
    this.#inProcess = isServer(target);
    if (this.#inProcess) this.kept.push(target);
  }

  /** Connects, and finds out which revision of the protocol the server speaks. */
  static async connect(
    target: Target,
    { signal, ...options }: ClientOptions = {},
  ): Promise<Client> {
    return new Client(target, options).open("connect", signal);
  }

  get info(): ConnectionInfo {
    return fromCore(this.command("info"));
  }

  /** With a server in this process, `cause` is the exception that a tool threw. */
  override callTool(
    params: CallToolParams,
    options?: CallOptions,
  ): Promise<CallToolResult & { cause?: unknown }> {
    const outcome = super.callTool(params, options);
    if (!this.#inProcess) return outcome;
    return outcome.then((result) => {
      if (result.isError) attachIncident(result, result._meta);
      return result;
    });
  }

  override async request<Result = JsonObject>(
    method: string,
    params?: object,
    options?: CallOptions,
  ): Promise<Result> {
    try {
      return await super.request(method, params, options);
    } catch (error) {
      if (this.#inProcess && error instanceof MCPError) attachIncident(error, error.data);
      throw error;
    }
  }

  /** Calls a tool, and comes back as soon as the server has made a task of it. */
  async startTask(params: CallToolParams, options?: CallOptions): Promise<Task> {
    const first = await this.callTool(params, { ...options, waitTask: false });
    const { resultType, taskId } = first as { resultType?: string; taskId?: string };
    if (resultType !== "task" || taskId === undefined) return { result: async () => first };
    return { taskId, result: (options) => this.waitTask(taskId, options) };
  }

  waitTask(taskId: string, options?: CallOptions): Promise<CallToolResult> {
    return this.ask("wait_task", { task_id: taskId }, options);
  }

  getTask(taskId: string, options?: CallOptions): Promise<TaskState> {
    return this.request("tasks/get", { taskId }, options);
  }

  async cancelTask(taskId: string, options?: CallOptions): Promise<void> {
    await this.request("tasks/cancel", { taskId }, options);
  }

  async ping(options?: CallOptions): Promise<void> {
    await this.request("ping", {}, options);
  }

  async notify(method: string, params?: JsonObject): Promise<void> {
    await this.start("notify", { method, params });
  }

  async setLoggingLevel(level: LoggingLevel): Promise<void> {
    await this.start("set_log_level", { level });
  }

  async setRoots(roots: Root[]): Promise<void> {
    await this.start("set_roots", { roots });
  }
}
