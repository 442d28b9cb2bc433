// Many servers as one, from the config file that a user already has.

import { load } from "./addon.js";
import { bridge } from "./bridge.js";
import type { CallOptions, HostOptions } from "./options.js";
import type { JsonObject } from "./protocol.js";
import { Session } from "./session.js";
import { fromCore } from "./spelling.js";

export type ModelApi = "anthropic" | "openai" | "openai-responses" | "gemini";

export interface ServerStatus {
  name: string;
  state: string;
  era?: "modern" | "legacy";
  protocolVersion?: string;
  /** How many tools it has. */
  tools?: number;
  restarts: number;
  pid?: number;
  error?: string;
  exitStatus?: unknown;
  /** The tail of what it wrote there. */
  stderr?: string;
}

function source(config: string | URL | object): object {
  if (config instanceof URL) return { path: load("node:url").fileURLToPath(config) };
  return typeof config === "string" ? { path: config } : { config };
}

export class Host extends Session {
  private constructor({ bigint, ...options }: HostOptions) {
    super((encode) => bridge.host(encode(options)), bigint);
  }

  /** Comes back when each server is up or has failed. One that fails holds up no other. */
  static async fromConfig(
    config: string | URL | object,
    { signal, ...options }: HostOptions = {},
  ): Promise<Host> {
    return new Host({ ...options, ...source(config) }).open("start", signal);
  }

  status(): ServerStatus[] {
    return this.command<object[]>("status").map((server) => fromCore(server));
  }

  /** `config` is one server's entry, as in a config file. */
  async addServer(name: string, config: object): Promise<ServerStatus> {
    return fromCore(await this.start("add_server", { name, config }));
  }

  async removeServer(name: string): Promise<void> {
    await this.start("remove_server", { name });
  }

  async restartServer(name: string): Promise<ServerStatus> {
    return fromCore(await this.start("restart_server", { name }));
  }

  /** Tool definitions for a model's API. With `search`, only a search tool and a call tool. */
  toolsFor<Definition = JsonObject>(
    api: ModelApi,
    options?: { search?: boolean },
  ): Promise<Definition[]> {
    return this.start("tools_for", { api, ...options });
  }

  /** Runs the tool calls in a model's message side by side, and gives the messages to append. */
  runToolCalls<Reply = JsonObject>(
    api: ModelApi,
    message: object,
    options?: CallOptions,
  ): Promise<Reply[]> {
    return this.ask("run_tool_calls", { api, message }, options);
  }
}
