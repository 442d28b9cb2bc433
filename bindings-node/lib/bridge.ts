// This thread's one connection to the core: pending operations, the table of callbacks, and the
// routing of events to both. Nothing here keeps a server or a client alive unless it is at work.

import { AsyncResource } from "node:async_hooks";
import { addon } from "./addon.js";
import { checked, errorFromJson, FerruleError } from "./errors.js";
import { encode, type Parse } from "./json.js";
import type { Question } from "./options.js";

// The same numbers as in src/events.rs.
const CALL = 0;
const CANCELLED = 1;
const CALLBACK = 2;
const NOTICE = 3;
const DONE = 4;
const FAILED = 5;
const HTTP = 6;
const RELEASED = 7;

export const bridge = new addon.Bridge(() => bridge.drain(dispatch));

/** Runs the calls of one catalog entry. */
export interface CallHandler {
  serve(call: number, text: string, ambient: number): void;
}

/** A function among an object's options. */
export interface Callback {
  run(input: never, question?: Question): unknown;
  parse: Parse;
  /** Whether it can wait for long, and so is to be told when the answer is no longer wanted. */
  asks?: boolean;
}

type Target = CallHandler | Callback;

// Weak, because a handler usually closes over its own server. Its owner holds it strongly.
const targets = new Map<number, WeakRef<Target>>();
const collected = new FinalizationRegistry<number>((key) => targets.delete(key));
let lastKey = 0;

/** The key under which the core knows `target`, for as long as the caller keeps `target`. */
export function keyFor(target: Target): { key: number } {
  targets.set(++lastKey, new WeakRef(target));
  collected.register(target, lastKey);
  return { key: lastKey };
}

export interface Pending {
  resolve(value: never): void;
  reject(reason: unknown): void;
  parse: Parse;
  /** Kept from the collector until the operation ends. */
  owner: unknown;
}

const pending = new Map<number, Pending>();
let lastOp = 0;

/** Starts an operation with `begin`, and settles with its outcome. */
export function operate<T>(
  owner: unknown,
  parse: Parse,
  signal: AbortSignal | undefined,
  begin: (op: number) => void,
): Promise<T> {
  const op = ++lastOp;
  const outcome = new Promise<T>((resolve, reject) => {
    signal?.throwIfAborted();
    checked(() => begin(op));
    pending.set(op, { resolve, reject, parse, owner });
  });
  return signal ? abortable(outcome, op, signal) : outcome;
}

// One listener for each signal, since a signal that is shared by many calls would warn of a leak.
// It goes with the last call: Node keeps a signal from `AbortSignal.any` while it has a listener.
const watched = new WeakMap<AbortSignal, Set<number>>();

async function abortable<T>(outcome: Promise<T>, op: number, signal: AbortSignal): Promise<T> {
  const ops = watched.get(signal) ?? new Set();
  if (!ops.size) {
    watched.set(signal, ops);
    signal.addEventListener("abort", cancelWatched);
  }
  ops.add(op);
  try {
    return await outcome;
  } catch (error) {
    const cancelled = error instanceof FerruleError && error.kind === "cancelled";
    throw cancelled && signal.aborted ? signal.reason : error;
  } finally {
    ops.delete(op);
    if (!ops.size) signal.removeEventListener("abort", cancelWatched);
  }
}

function cancelWatched(event: Event): void {
  for (const op of watched.get(event.target as AbortSignal) ?? []) bridge.cancel(op);
}

/** Takes the parts of a mounted endpoint's response. `head` is empty after the first. */
export type HttpSink = (head: string, chunk: Buffer, last: boolean) => void;

const sinks = new Map<number, HttpSink>();

export function exchange(begin: (op: number) => void, sink: HttpSink): number {
  const op = ++lastOp;
  checked(() => begin(op));
  sinks.set(op, sink);
  return op;
}

export function endExchange(op: number): void {
  if (sinks.delete(op)) bridge.cancel(op);
}

/** Calls and questions that are still at work, each with what to do if the core ends it first. */
export const running = new Map<number, { abandon(): void }>();

/** The asynchronous contexts that handlers are to run in, by the number given to the core. */
export const ambients = new Map<number, AsyncResource>();
let lastAmbient = 0;

export function saveAmbient(): number {
  ambients.set(++lastAmbient, new AsyncResource("ferrule"));
  return lastAmbient;
}

// `id` and `extra` depend on `kind`: see src/events.rs.
function dispatch(kind: number, key: number, id: number, text: string, extra: number | Buffer) {
  switch (kind) {
    case CALL:
      return (find(key) as CallHandler).serve(id, text, extra as number);
    case DONE:
    case FAILED:
      return settle(id, kind === DONE, text);
    case CANCELLED:
      return running.get(id)?.abandon();
    case CALLBACK:
      return void answer(find(key) as Callback, id, text);
    case NOTICE:
      return void notify(find(key) as Callback, text);
    case HTTP: {
      const sink = sinks.get(id);
      if (key) sinks.delete(id);
      return sink?.(text, extra as Buffer, key === 1);
    }
    case RELEASED:
      return ambients.delete(id);
  }
}

// An entry can be removed and collected while a call to it waits in the queue. A call that is
// dropped unfinished fails, so this stand-in only has to let go of it.
const GONE: CallHandler & Callback = {
  serve: (call) => bridge.finish(call, -1, ""),
  run: () => undefined,
  parse: JSON.parse,
};

function find(key: number): Target {
  return targets.get(key)?.deref() ?? GONE;
}

function settle(op: number, ok: boolean, text: string): void {
  const waiter = pending.get(op);
  if (!waiter) return;
  pending.delete(op);
  if (ok) waiter.resolve(waiter.parse(text) as never);
  else waiter.reject(errorFromJson(text));
}

async function answer({ run, parse, asks }: Callback, id: number, text: string): Promise<void> {
  const wanted = asks ? new AbortController() : undefined;
  const abandon = () => wanted?.abort(new FerruleError("cancelled", "the question was withdrawn"));
  running.set(id, { abandon });
  try {
    const input = parse(text) as never;
    const result = await (wanted ? run(input, { signal: wanted.signal }) : run(input));
    bridge.answer(id, true, encode(result ?? null));
  } catch (error) {
    if (wanted?.signal.aborted) return;
    if (error instanceof FerruleError) return bridge.answer(id, false, JSON.stringify(error));
    // The message could reach the peer, and messages carry keys and paths.
    console.error("ferrule: a callback threw", error);
    const message = "a callback threw an exception, which was written to stderr";
    bridge.answer(id, false, JSON.stringify({ kind: "internal", message }));
  } finally {
    running.delete(id);
  }
}

async function notify({ run, parse }: Callback, text: string): Promise<void> {
  try {
    await run(parse(text) as never);
  } catch (error) {
    console.error("ferrule: a listener threw", error);
  }
}

/** A command of the core that needs no object. */
export function command<T>(name: string, args: unknown = {}): T {
  return JSON.parse(checked(() => addon.command(name, encode(args))));
}
