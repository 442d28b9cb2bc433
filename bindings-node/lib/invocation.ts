// One run of a handler: its arguments checked, its value or exception turned into a reply. A
// handler that returns at once is answered at once, with no promise made.

import { AsyncResource } from "node:async_hooks";
import { load } from "./addon.js";
import { ambients, bridge, type CallHandler, running } from "./bridge.js";
import { encodeBlocks, isBlock, text } from "./content.js";
import { ABANDON, Context, passable } from "./context.js";
import { FerruleError, MCPError, ToolError } from "./errors.js";
import { keepIncident } from "./incidents.js";
import { encode, type Parse } from "./json.js";
import type { CallToolResult } from "./protocol.js";
import { describe, type Validate, type Verdict } from "./schema.js";
import { type EndSpan, isTracing, traceHandler } from "./tracing.js";

// The same numbers as in src/replies.rs.
const DROP = -1;
const EMPTY = 0;
const TEXT = 1;
const VALUE = 2;
const RESULT = 3;
const AUTO = 4;
const BLOCKS = 5;
const INVALID_ARGUMENTS = 6;
const ERROR = 7;
const EXCEPTION = 8;

export type Kind =
  "tool" | "resource" | "prompt" | "completion" | "method" | "middleware" | "route";

/** What the handlers of one server share. */
export interface Surroundings {
  parse: Parse;
  /** The asynchronous context that the server was started in. */
  ambient: AsyncResource | undefined;
  /** Handlers that the core has given up on, and that have not returned. */
  stragglers: number;
}

export interface Behaviour {
  run(args: never, context: Context): unknown;
  checkInput?: Validate | undefined;
  checkOutput?: Validate | undefined;
}

export class Handler implements CallHandler {
  constructor(
    readonly kind: Kind,
    readonly behaviour: Behaviour,
    readonly surroundings: Surroundings,
  ) {}

  serve(call: number, text: string, ambient: number): void {
    const invocation = new Invocation(this, call, text);
    const outer = ambients.get(ambient) ?? this.surroundings.ambient;
    if (outer) outer.runInAsyncScope(invocation.enter, invocation);
    else invocation.enter();
  }
}

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | null | undefined)?.then === "function";
}

const RESULT_MEMBERS = ["content", "structuredContent", "isError", "_meta"];

/** Whether a tool's output schema describes the `structuredContent` of this, rather than this. */
function isResult(value: unknown): value is CallToolResult {
  if (typeof value !== "object" || value === null) return false;
  const { content, resultType } = value as { content?: unknown; resultType?: unknown };
  if (resultType === "input_required") return true;
  const likely = "structuredContent" in value || (Array.isArray(content) && "isError" in value);
  return likely && Object.keys(value).every((key) => RESULT_MEMBERS.includes(key));
}

class Invocation {
  private readonly context: Context;
  private waited = false;
  private abandoned = false;
  private endSpan: EndSpan | undefined;

  constructor(
    private readonly handler: Handler,
    private readonly call: number,
    private readonly text: string,
  ) {
    this.context = new Context(call, handler.surroundings.parse);
  }

  /** A scope of its own keeps one call's `enterWith` from the next call. */
  enter(): void {
    const traced = isTracing() && this.handler.kind !== "middleware";
    new AsyncResource("ferrule").runInAsyncScope(traced ? this.trace : this.begin, this);
  }

  abandon(): void {
    this.abandoned = true;
    this.handler.surroundings.stragglers++;
    this.context[ABANDON]();
    running.delete(this.call);
    bridge.finish(this.call, DROP, "");
  }

  private trace(): void {
    traceHandler(this.context.request, this.context.meta, (end) => {
      this.endSpan = end;
      this.begin();
    });
  }

  private begin(): void {
    try {
      const args = this.handler.surroundings.parse(this.text);
      const { checkInput } = this.handler.behaviour;
      if (checkInput) this.step(checkInput(args), this.checked);
      else this.run(args);
    } catch (error) {
      this.fail(error);
    }
  }

  /** Goes on with `next`: now, or when `value` has settled. */
  private step(value: unknown, next: (this: Invocation, value: never) => void): void {
    if (!isThenable(value)) {
      next.call(this, value as never);
      return;
    }
    if (!this.waited) running.set(this.call, this);
    this.waited = true;
    Promise.resolve(value).then(
      (settled) => {
        try {
          next.call(this, settled as never);
        } catch (error) {
          this.fail(error);
        }
      },
      (error) => this.fail(error),
    );
  }

  private checked(verdict: Verdict): void {
    if (!verdict.issues) {
      this.run(verdict.value);
      return;
    }
    const repaired = bridge.repaired(this.call);
    const { behaviour, surroundings } = this.handler;
    const second = repaired && behaviour.checkInput?.(surroundings.parse(repaired));
    this.step(second || verdict, (retried: Verdict) => {
      if (retried.issues) this.finish(INVALID_ARGUMENTS, describe(verdict.issues), "invalid");
      else this.run(retried.value);
    });
  }

  private run(args: unknown): void {
    const { run, checkOutput } = this.handler.behaviour;
    if (this.abandoned) this.finish(DROP, "");
    else this.step(run(args as never, this.context), checkOutput ? this.checkOutput : this.reply);
  }

  private checkOutput(value: unknown): void {
    const whole = isResult(value);
    if (whole && (value.isError || !("structuredContent" in value))) {
      this.finish(RESULT, encode(value), value.isError ? "tool_error" : undefined);
      return;
    }
    const check = this.handler.behaviour.checkOutput as Validate;
    this.step(check(whole ? value.structuredContent : value), (verdict: Verdict) => {
      if (verdict.issues) {
        throw new ToolError(
          `The result does not fit the output schema: ${describe(verdict.issues)}`,
        );
      }
      // What passed is sent, since that is what the published schema describes.
      if (whole && value.content) {
        this.finish(RESULT, encode({ ...value, structuredContent: verdict.value }));
      } else if (typeof verdict.value === "string") this.finish(TEXT, verdict.value);
      else this.finish(VALUE, encode(verdict.value));
    });
  }

  private reply(value: unknown): void {
    const { kind } = this.handler;
    if (typeof value === "string") this.finish(TEXT, value);
    else if (value === undefined) this.finish(EMPTY, "");
    else if (value instanceof Uint8Array) {
      bridge.finishBytes(this.call, value);
      this.ended(undefined);
    } else if (kind === "tool" && isBlock(value)) this.finish(BLOCKS, encodeBlocks([value]));
    else if (kind === "tool" && Array.isArray(value) && value.some(isBlock)) {
      const blocks = value.map((item) => (typeof item === "string" ? text(item) : item));
      this.finish(BLOCKS, encodeBlocks(blocks));
    } else {
      const failed = (value as CallToolResult | null)?.isError === true;
      const how = kind === "middleware" ? RESULT : AUTO;
      this.finish(how, this.encodeValue(value), failed ? "tool_error" : undefined);
    }
  }

  /** The path to a value that JSON cannot hold is safe to show, and is what the author needs. */
  private encodeValue(value: unknown): string {
    try {
      return encode(value);
    } catch (error) {
      if (!(error instanceof FerruleError)) throw error;
      throw new ToolError(`The result cannot be sent: ${error.message}`);
    }
  }

  private fail(error: unknown): void {
    const deliberate = error instanceof ToolError || error instanceof MCPError;
    if (deliberate || passable.has(error as object)) {
      try {
        this.finish(ERROR, encode(error), (error as Error).name);
        return;
      } catch (unsendable) {
        error = unsendable;
      }
    }
    if (this.abandoned) {
      this.finish(DROP, "");
      return;
    }
    const { name, message, trace } = summarise(error);
    if (this.context.request.inProcess) keepIncident(bridge.incident(this.call) as string, error);
    this.finish(EXCEPTION, JSON.stringify([name, message, trace]), name);
  }

  private finish(kind: number, text: string, errorType?: string): void {
    bridge.finish(this.call, kind, text);
    this.ended(errorType);
  }

  private ended(errorType: string | undefined): void {
    if (this.abandoned) this.handler.surroundings.stragglers--;
    else if (this.waited) running.delete(this.call);
    this.endSpan?.(this.abandoned ? "cancelled" : errorType);
  }
}

function summarise(error: unknown): { name: string; message: string; trace: string } {
  const trace = (load("node:util") as typeof import("node:util")).inspect(error);
  if (!(error instanceof Error)) return { name: typeof error, message: trace, trace };
  // A subclass that sets no `name` inherits "Error", which says less than the class's own.
  const name = error.name === "Error" ? error.constructor.name : error.name;
  return { name: String(name), message: String(error.message), trace };
}
