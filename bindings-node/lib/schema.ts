// The schemas that authors give (Standard Schema, an object of them, or JSON Schema), as the JSON
// Schema that peers see and a function that checks a value.

import { command } from "./bridge.js";
import { invalid } from "./errors.js";
import type { JsonObject, JsonSchema } from "./protocol.js";

export interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

export type Verdict<T = unknown> =
  { readonly value: T; readonly issues?: undefined } | { readonly issues: readonly Issue[] };

type Side = "input" | "output";

/** What Zod, ArkType, Valibot and others implement: see standardschema.dev. */
export interface StandardSchema<Input = unknown, Output = Input> {
  readonly "~standard": {
    readonly vendor: string;
    readonly validate: (value: unknown) => Verdict<Output> | Promise<Verdict<Output>>;
    readonly types?: { readonly input: Input; readonly output: Output } | undefined;
    readonly jsonSchema?: Record<Side, (options: { target: "draft-2020-12" }) => JsonSchema>;
  };
}

export type Shape = Record<string, StandardSchema>;
export type Schema = StandardSchema | Shape | JsonSchema;

type Member<S, Of extends Side> = S extends StandardSchema
  ? NonNullable<S["~standard"]["types"]>[Of]
  : never;

type FromShape<S, Of extends Side> = {
  [K in keyof S as undefined extends Member<S[K], Of> ? never : K]: Member<S[K], Of>;
} & { [K in keyof S as undefined extends Member<S[K], Of> ? K : never]?: Member<S[K], Of> };

type FromProperties<P, Required> = {
  -readonly [K in keyof P as K extends Required ? K : never]: FromJsonSchema<P[K]>;
} & { -readonly [K in keyof P as K extends Required ? never : K]?: FromJsonSchema<P[K]> };

interface Scalars {
  string: string;
  number: number;
  integer: number;
  boolean: boolean;
  null: null;
  array: unknown[];
  object: JsonObject;
}

type FromJsonSchema<S> = S extends { enum: readonly (infer Value)[] }
  ? Value
  : S extends { type: "array"; items: infer Item }
    ? FromJsonSchema<Item>[]
    : S extends { properties: infer P }
      ? FromProperties<P, S extends { required: readonly (infer Name)[] } ? Name : never>
      : S extends { type: infer Name extends keyof Scalars }
        ? Scalars[Name]
        : unknown;

/** The type of the values that a schema gives, or with `"input"` those that it takes. */
export type Infer<S, Of extends Side = "output"> = S extends StandardSchema
  ? Member<S, Of>
  : S extends Shape
    ? FromShape<S, Of>
    : FromJsonSchema<S>;

export type Validate = (value: unknown) => Verdict | Promise<Verdict>;

export interface Compiled {
  json: JsonSchema;
  /** Absent for a plain JSON Schema, which the core checks. */
  validate?: Validate;
}

function isStandard(schema: unknown): schema is StandardSchema {
  return (schema as StandardSchema | null)?.["~standard"] !== undefined;
}

/** The schema of each member, if `schema` is an object of schemas or says what it was made from. */
export function shapeOf(schema: Schema): Shape | undefined {
  if (isStandard(schema)) return (schema as { shape?: Shape }).shape;
  return Object.values(schema).every(isStandard) ? (schema as Shape) : undefined;
}

// A question's schema is given anew with each call, and many tools may share one.
const known = { input: new WeakMap<object, Compiled>(), output: new WeakMap<object, Compiled>() };

export function compile(schema: Schema, side: Side): Compiled {
  if (isStandard(schema)) {
    const standard = schema["~standard"];
    const compiled = known[side].get(schema) ?? {
      json: generate(schema, side),
      validate: (value) => standard.validate(value),
    };
    known[side].set(schema, compiled);
    return compiled;
  }
  const shape = shapeOf(schema);
  return shape ? compileShape(shape, side) : { json: schema };
}

function generate(schema: StandardSchema, side: Side): JsonSchema {
  const { jsonSchema, vendor } = schema["~standard"];
  if (!jsonSchema) {
    throw invalid(
      `this ${vendor} schema cannot describe itself as JSON Schema. Use a version that can ` +
        "(Zod 4.2 or newer), or pass withJsonSchema(schema, jsonSchema)",
    );
  }
  return command("plain_schema", jsonSchema[side]({ target: "draft-2020-12" }));
}

function compileShape(shape: Shape, side: Side): Compiled {
  const members = Object.entries(shape);
  const properties = members.map(([name, member]) => {
    const json = generate(member, side);
    if (JSON.stringify(json).includes('"$ref":"#')) {
      throw invalid(`the schema of "${name}" is recursive: put the members in z.object({ … })`);
    }
    return [name, json];
  });
  const required = members.filter(([, member]) => isRequired(member, side)).map(([name]) => name);
  const json = { type: "object", properties: Object.fromEntries(properties) };

  const gather = (verdicts: Verdict[]): Verdict => {
    const value: JsonObject = {};
    const issues: Issue[] = [];
    members.forEach(([name], index) => {
      const verdict = verdicts[index] as Verdict;
      if (verdict.issues) {
        for (const { message, path = [] } of verdict.issues) {
          issues.push({ message, path: [name, ...path] });
        }
      } else if (verdict.value !== undefined) value[name] = verdict.value;
    });
    return issues.length ? { issues } : { value };
  };
  const validate: Validate = (value) => {
    if (typeof value !== "object" || !value) return { issues: [{ message: "expected an object" }] };
    const verdicts = members.map(([name, member]) =>
      member["~standard"].validate((value as JsonObject)[name]),
    );
    return verdicts.some((verdict) => verdict instanceof Promise)
      ? Promise.all(verdicts).then(gather)
      : gather(verdicts as Verdict[]);
  };
  return { json: required.length ? { ...json, required } : json, validate };
}

function isRequired(member: StandardSchema, side: Side): boolean {
  const verdict = member["~standard"].validate(undefined);
  if (verdict instanceof Promise) {
    verdict.catch(() => undefined);
    return true;
  }
  // A member with a default may be left out of the input, and is always in the output.
  return verdict.issues ? true : side === "output" && verdict.value !== undefined;
}

const MOST_ISSUES = 10;

/** Names each field and what was expected of it. */
export function describe(issues: readonly Issue[]): string {
  const lines = Array.from(issues.slice(0, MOST_ISSUES), ({ message, path = [] }) => {
    const steps = Array.from(path, (step) => String(typeof step === "object" ? step.key : step));
    return steps.length ? `${steps.join(".")}: ${message}` : message;
  });
  if (issues.length > MOST_ISSUES) lines.push(`and ${issues.length - MOST_ISSUES} more`);
  return lines.join("; ");
}

/** Pairs a schema that cannot describe itself (Zod 3, for one) with the JSON Schema to publish. */
export function withJsonSchema<Input, Output>(
  schema: StandardSchema<Input, Output>,
  json: JsonSchema,
): StandardSchema<Input, Output> {
  const jsonSchema = { input: () => json, output: () => json };
  return { "~standard": { ...schema["~standard"], jsonSchema } };
}
