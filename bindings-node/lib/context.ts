// What a handler can know about its request, and do while it runs. It is made for every call, so
// it holds little and fetches all else on first use.

import { bridge, operate } from "./bridge.js";
import { checked, FerruleError, ToolError } from "./errors.js";
import { encode, type Parse } from "./json.js";
import type { Principal } from "./options.js";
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
  ReadResourceResult,
} from "./protocol.js";
import { compile, describe, type Infer, type Schema } from "./schema.js";
import { fromCore } from "./spelling.js";

export interface RequestInfo {
  requestId?: string | number;
  method: string;
  name?: string;
  uri?: string;
  meta?: JsonObject;
  protocolVersion: string;
  clientInfo?: Implementation;
  clientCapabilities?: JsonObject;
  principal?: Principal;
  headers?: Record<string, string>;
  /** The answers and the state that came with a retry, after a handler's own `input_required`. */
  inputResponses?: Record<string, JsonObject>;
  requestState?: string;
  taskId?: string;
  inProcess: boolean;
}

export type Elicited<T> =
  | { action: "accept"; data: T; content: JsonObject }
  | { action: "decline" | "cancel"; data?: undefined; content?: undefined };

export interface QuestionOptions {
  /** The name of this question among a result's input requests. */
  key?: string;
}

/** Errors from a call's own operations, which its handler may let through to the caller. */
export const passable = new WeakSet<object>();

// The dispatcher's way in, kept out of the public type.
export const ABANDON = Symbol();
export const OPERATE = Symbol();

export class Context {
  readonly #call: number;
  readonly #parse: Parse;
  #request: RequestInfo | undefined;
  #controller: AbortController | undefined;

  /** @internal */
  constructor(call: number, parse: Parse) {
    this.#call = call;
    this.#parse = parse;
  }

  /** Everything that is known of the request. Read it before the handler returns. */
  get request(): RequestInfo {
    this.#request ??= fromCore<RequestInfo>(this.#parse(this.#command("info", "")) as object);
    return this.#request;
  }

  get requestId(): string | number | undefined {
    return this.request.requestId;
  }

  get meta(): JsonObject {
    return this.request.meta ?? {};
  }

  /** Who is calling, if the server has `auth`. */
  get principal(): Principal | undefined {
    return this.request.principal;
  }

  /** This request's HTTP headers, by lower-case name. */
  get headers(): Record<string, string> {
    return this.request.headers ?? {};
  }

  /** The arguments as JSON text, with every digit. */
  get rawArguments(): string | undefined {
    return bridge.arguments(this.#call) ?? undefined;
  }

  /** Aborts when the caller cancels or leaves, or the time is up. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  /** Like `signal.aborted`, but also turns true inside a loop that never yields. */
  get cancelled(): boolean {
    return this.#controller?.signal.aborted || bridge.isCancelled(this.#call);
  }

  reportProgress(progress: number, total?: number, message?: string): void {
    bridge.progress(this.#call, progress, total, message);
  }

  /** Sends a log message to the client, if it asked for this level. */
  log(level: LoggingLevel, data: unknown, logger?: string): void {
    this.#tell("log", { level, data, logger });
  }

  debug(data: unknown): void {
    this.log("debug", data);
  }

  info(data: unknown): void {
    this.log("info", data);
  }

  warning(data: unknown): void {
    this.log("warning", data);
  }

  error(data: unknown): void {
    this.log("error", data);
  }

  /** Sends any notification on this call's stream. */
  notify(method: string, params?: JsonObject): void {
    this.#tell("notify", { method, params });
  }

  /** Closes a resumable HTTP stream early. The client comes back for the rest. */
  closeStream(): void {
    this.#tell("close_stream", {});
  }

  /** Asks the user to fill in a form. The code before this runs once, with every client. */
  async elicit<const S extends Schema>(
    message: string,
    schema: S,
    options?: QuestionOptions,
  ): Promise<Elicited<Infer<S>>> {
    const { json, validate } = compile(schema, "input");
    const args = { message, schema: json, key: options?.key };
    const { action, content = {} } = await this[OPERATE]<ElicitResult>("elicit", args);
    if (action !== "accept") return { action };
    const verdict = validate ? await validate(content) : { value: content };
    if (verdict.issues) throw new ToolError(`The answer is not valid: ${describe(verdict.issues)}`);
    return { action, content, data: verdict.value as Infer<S> };
  }

  /** Asks the user to visit a page, for what must not pass through the client. */
  elicitUrl(message: string, url: string | URL, options?: QuestionOptions): Promise<ElicitResult> {
    return this[OPERATE]("elicit", { message, url, key: options?.key });
  }

  confirm(message: string): Promise<boolean> {
    return this[OPERATE]("confirm", { message });
  }

  /** Asks the client's model. */
  sample(params: CreateMessageParams, options?: QuestionOptions): Promise<CreateMessageResult> {
    return this[OPERATE]("sample", { params, key: options?.key });
  }

  listRoots(options?: QuestionOptions): Promise<ListRootsResult> {
    return this[OPERATE]("list_roots", { key: options?.key });
  }

  /** Asks several things in one round. */
  ask<Key extends string>(questions: Record<Key, Message>): Promise<Record<Key, JsonObject>> {
    return this[OPERATE]("ask", { questions });
  }

  /** Turns this call into a task, and gives its id, or null if the client takes no tasks. */
  startTask(): Promise<string | null> {
    return this[OPERATE]("start_task", {});
  }

  /** Reads one of this server's resources, as this caller. */
  readResource(uri: string | URL): Promise<ReadResourceResult> {
    return this[OPERATE]("read_resource", { uri });
  }

  /** The same, under the names of the official TypeScript SDK. */
  get mcpReq() {
    const { requestId: id, method, meta: _meta, inputResponses } = this.request;
    return {
      id,
      method,
      _meta,
      inputResponses,
      signal: this.signal,
      log: async (level: LoggingLevel, data: unknown, logger?: string) =>
        this.log(level, data, logger),
      notify: async ({ method, params }: Message) => this.notify(method, params),
      requestSampling: (params: CreateMessageParams) => this.sample(params),
      elicitInput: (params: ElicitParams): Promise<ElicitResult> =>
        params.mode === "url"
          ? this.elicitUrl(params.message, params.url)
          : this[OPERATE]("elicit", { message: params.message, schema: params.requestedSchema }),
    };
  }

  #command(name: string, args: string): string {
    return checked(() => bridge.callCommand(this.#call, name, args));
  }

  // What is sent after the call has ended has nowhere to go, and is dropped.
  #tell(name: string, args: object): void {
    if (!bridge.isCancelled(this.#call)) this.#command(name, encode(args));
  }

  /** @internal */
  async [OPERATE]<T>(name: string, args: object, parse = this.#parse): Promise<T> {
    try {
      return await operate<T>(undefined, parse, undefined, (op) =>
        bridge.callStart(this.#call, name, encode(args), op),
      );
    } catch (error) {
      passable.add(error as object);
      throw error;
    }
  }

  /** @internal The core has ended the call; the handler may still want to know whose it was. */
  [ABANDON](): void {
    void this.request;
    this.#controller ??= new AbortController();
    this.#controller.abort(new FerruleError("cancelled", "the call was cancelled or timed out"));
  }
}
