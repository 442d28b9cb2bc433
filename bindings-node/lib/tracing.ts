// Spans through OpenTelemetry, once the application has registered a tracer provider. Until then
// this costs one property read for each call, and loads nothing.

import type * as OpenTelemetry from "@opentelemetry/api";
import { load } from "./addon.js";
import type { JsonObject } from "./protocol.js";

const REGISTRY = Symbol.for("opentelemetry.js.api.1");
const globals = globalThis as { [REGISTRY]?: { trace?: unknown } };
let api: typeof OpenTelemetry | null | undefined;

export function isTracing(): boolean {
  if (globals[REGISTRY]?.trace === undefined) return false;
  try {
    if (api === undefined) api = load("@opentelemetry/api");
  } catch {
    api = null;
  }
  return api !== null;
}

/** Ends a span, as failed if `errorType` is given. Messages are left out: they carry secrets. */
export type EndSpan = (errorType?: string) => void;

export interface Traced {
  method: string;
  /** The tool or prompt. */
  name?: string | undefined;
}

function inSpan<T>(
  { method, name }: Traced,
  kind: "SERVER" | "CLIENT",
  parent: OpenTelemetry.Context,
  run: (end: EndSpan) => T,
): T {
  const { trace, SpanKind, SpanStatusCode } = api as typeof OpenTelemetry;
  const attributes: OpenTelemetry.Attributes = { "mcp.method.name": method };
  if (method === "tools/call") {
    attributes["gen_ai.operation.name"] = "execute_tool";
    attributes["gen_ai.tool.name"] = name;
  }
  if (method === "prompts/get") attributes["gen_ai.prompt.name"] = name;
  const named = method === "tools/call" || method === "prompts/get";
  const title = named ? `${method} ${name}` : method;
  const options = { kind: SpanKind[kind], attributes };
  return trace.getTracer("ferrule-mcp").startActiveSpan(title, options, parent, (span) =>
    run((errorType) => {
      if (errorType) {
        span.setAttribute("error.type", errorType).setStatus({ code: SpanStatusCode.ERROR });
      }
      span.end();
    }),
  );
}

/** Runs a handler in a span whose parent is the trace context in the request's `_meta`. */
export function traceHandler(what: Traced, meta: JsonObject, run: (end: EndSpan) => void): void {
  const { context, propagation } = api as typeof OpenTelemetry;
  inSpan(what, "SERVER", propagation.extract(context.active(), meta), run);
}

/** Runs a request in a span, and gives it the members to add to its `_meta`. */
export function traceRequest<T>(what: Traced, run: (meta: JsonObject) => Promise<T>): Promise<T> {
  const { context, propagation } = api as typeof OpenTelemetry;
  return inSpan(what, "CLIENT", context.active(), async (end) => {
    const meta = {};
    propagation.inject(context.active(), meta);
    try {
      const result = await run(meta);
      end((result as { isError?: boolean } | null)?.isError ? "tool_error" : undefined);
      return result;
    } catch (error) {
      end((error as Error | null)?.name ?? "Error");
      throw error;
    }
  });
}
