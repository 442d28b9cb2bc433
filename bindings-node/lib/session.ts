// The requests that a client and a host both make.

import { AsyncResource } from "node:async_hooks";
import { bridge, operate } from "./bridge.js";
import { encode } from "./json.js";
import { CoreObject } from "./object.js";
import type { CallOptions } from "./options.js";
import type {
  CallToolResult,
  CompleteParams,
  CompleteResult,
  Extensible,
  GetPromptResult,
  JsonObject,
  Prompt,
  ReadResourceResult,
  Resource,
  ResourceTemplateInfo,
  SubscriptionFilter,
  Tool,
} from "./protocol.js";
import { toCore } from "./spelling.js";
import { Subscription } from "./subscription.js";
import { isTracing, type Traced, traceRequest } from "./tracing.js";

export interface CallToolParams extends Extensible {
  name: string;
  arguments?: JsonObject | undefined;
}

function callOptions({ signal: _, onProgress, ...rest }: CallOptions, kept: unknown[]) {
  return toCore({ ...rest, onProgress: onProgress && AsyncResource.bind(onProgress) }, kept);
}

function withMeta(options: CallOptions | undefined, meta: JsonObject): CallOptions {
  return { ...options, meta: { ...meta, ...options?.meta } };
}

function traced<T>(
  what: Traced,
  options: CallOptions | undefined,
  send: (options: CallOptions | undefined) => Promise<T>,
): Promise<T> {
  return isTracing() ? traceRequest(what, (meta) => send(withMeta(options, meta))) : send(options);
}

export class Session extends CoreObject implements AsyncDisposable {
  /** Answers the tool's questions and waits for its task. A tool that fails gives `isError`. */
  callTool(params: CallToolParams, options?: CallOptions): Promise<CallToolResult> {
    const { name, arguments: args, _meta } = params;
    return traced(
      { method: "tools/call", name },
      _meta ? withMeta(options, _meta) : options,
      (all) => {
        const kept: unknown[] = [this];
        return operate(kept, this.parse, all?.signal, (op) => {
          const settings = all ? encode(callOptions(all, kept)) : "";
          bridge.callTool(this.handle, name, args ? encode(args) : "{}", settings, op);
        });
      },
    );
  }

  /** Like the other lists, this has every page. */
  listTools(options?: CallOptions): Promise<{ tools: Tool[] }> {
    return this.#list("tools/list", "tools", options);
  }

  listResources(options?: CallOptions): Promise<{ resources: Resource[] }> {
    return this.#list("resources/list", "resources", options);
  }

  listResourceTemplates(
    options?: CallOptions,
  ): Promise<{ resourceTemplates: ResourceTemplateInfo[] }> {
    return this.#list("resources/templates/list", "templates", options);
  }

  listPrompts(options?: CallOptions): Promise<{ prompts: Prompt[] }> {
    return this.#list("prompts/list", "prompts", options);
  }

  #list<T>(method: string, kind: string, options: CallOptions | undefined): Promise<T> {
    return traced({ method }, options, (all) => this.ask("list", { kind }, all));
  }

  readResource(params: { uri: string }, options?: CallOptions): Promise<ReadResourceResult> {
    return this.request("resources/read", params, options);
  }

  getPrompt(
    params: { name: string; arguments?: Record<string, string> },
    options?: CallOptions,
  ): Promise<GetPromptResult> {
    return this.request("prompts/get", params, options);
  }

  complete(params: CompleteParams, options?: CallOptions): Promise<CompleteResult> {
    return this.request("completion/complete", params, options);
  }

  /** Any request, custom ones included. */
  request<Result = JsonObject>(
    method: string,
    params: object = {},
    options?: CallOptions,
  ): Promise<Result> {
    const { name } = params as { name?: string };
    return traced({ method, name }, options, (all) => this.ask("request", { method, params }, all));
  }

  /** Subscribes to changes, in either era and across reconnections. */
  listen(filter: SubscriptionFilter, options?: { signal?: AbortSignal }): Promise<Subscription> {
    return Subscription.open(this, filter, options?.signal);
  }

  /** Fails the calls in flight and ends child processes. Bounded in time, and safe to repeat. */
  async close(): Promise<void> {
    await this.start("close");
    this.kept.length = 0;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal Nobody gets to close what fails to open, so its processes are ended here. */
  async open(operation: string, signal: AbortSignal | undefined): Promise<this> {
    try {
      await this.start(operation, {}, signal);
      return this;
    } catch (error) {
      this.command("abort");
      throw error;
    }
  }

  /** @internal Starts an operation that takes call options. */
  ask<T>(name: string, args: object, options: CallOptions = {}): Promise<T> {
    const kept: unknown[] = [];
    return this.start(name, { ...args, options: callOptions(options, kept) }, options.signal, kept);
  }
}
