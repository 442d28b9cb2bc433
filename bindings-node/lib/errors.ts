// The error classes, and their conversion from the core's JSON form.
// biome-ignore-all lint/complexity/noThisInStatic: there, `this` is the subclass that is asked

export type ErrorKind =
  | "protocol"
  | "tool"
  | "timeout"
  | "cancelled"
  | "connection"
  | "http"
  | "auth"
  | "invalid"
  | "limit"
  | "closed"
  | "internal";

/** Whether a failed request can have run. After `unknown`, sending it again may run it twice. */
export type Delivery = "not_sent" | "refused" | "unknown";

export interface HttpFailure {
  status: number;
  headers: unknown;
  body: string;
}

// `instanceof` goes by this mark, so that it holds across two copies of the package.
const BRAND = Symbol.for("ferrule.error");

/** Anything that Ferrule throws. `kind` says what went wrong. */
export class FerruleError extends Error {
  declare readonly kind: ErrorKind;
  declare readonly delivery?: Delivery;
  declare readonly code?: number;
  declare readonly data?: unknown;
  declare readonly http?: HttpFailure;

  constructor(kind: ErrorKind, message: string, options?: ErrorOptions) {
    super(message, options);
    this.kind = kind;
  }

  static override [Symbol.hasInstance](value: unknown): boolean {
    if (typeof value !== "object" || value === null) return false;
    if (!Object.hasOwn(this.prototype, BRAND)) {
      return Object.prototype.isPrototypeOf.call(this.prototype, value);
    }
    if (this === FerruleError) return BRAND in value;
    return Reflect.get(value, BRAND) === Reflect.get(this.prototype, BRAND);
  }

  toJSON(): object {
    const { kind, message, delivery, code, data, http } = this;
    return { kind, message, delivery, code, data, http };
  }
}

/** A JSON-RPC error: from the peer, or thrown by a handler to send one. */
export class MCPError extends FerruleError {
  declare readonly kind: "protocol";
  declare readonly code: number;

  constructor(code: number, message: string, data?: unknown) {
    super("protocol", message);
    Object.assign(this, data === undefined ? { code } : { code, data });
  }
}

/** Thrown by a tool: the model sees this message, in a result with `isError`. */
export class ToolError extends FerruleError {
  declare readonly kind: "tool";

  constructor(message: string, options?: ErrorOptions) {
    super("tool", message, options);
  }
}

/** Our own deadline passed. */
export class TimeoutError extends FerruleError {
  declare readonly kind: "timeout";
}

/** The peer could not be reached, or went away. */
export class ConnectionError extends FerruleError {
  declare readonly kind: "connection";
}

/** Credentials were missing, refused or could not be obtained. */
export class AuthError extends FerruleError {
  declare readonly kind: "auth";
}

const CLASSES = { FerruleError, MCPError, ToolError, TimeoutError, ConnectionError, AuthError };
for (const [name, { prototype }] of Object.entries(CLASSES)) {
  Object.defineProperties(prototype, {
    name: { value: name, writable: true, configurable: true },
    [BRAND]: { value: name },
  });
}

const BY_KIND: Partial<Record<ErrorKind, typeof FerruleError>> = {
  timeout: TimeoutError,
  connection: ConnectionError,
  auth: AuthError,
};

export function errorFromJson(json: string): FerruleError {
  const { kind, message, ...details } = JSON.parse(json);
  if (kind === "protocol") return Object.assign(new MCPError(details.code, message), details);
  if (kind === "tool") return Object.assign(new ToolError(message), details);
  const Class = BY_KIND[kind as ErrorKind] ?? FerruleError;
  return Object.assign(new Class(kind, message), details);
}

/** Calls into the addon, and throws its failure as one of the classes above. */
export function checked<T>(call: () => T): T {
  try {
    return call();
  } catch (error) {
    const { message } = error as Error;
    throw message.startsWith("{") ? errorFromJson(message) : error;
  }
}

export function invalid(message: string): FerruleError {
  return new FerruleError("invalid", message);
}
