// Exceptions that handlers threw for clients in this process, until the client picks them up as
// the cause of its failure.

const MOST_KEPT = 256;
const kept = new Map<string, unknown>();

export function keepIncident(id: string, exception: unknown): void {
  kept.set(id, exception);
  if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value as string);
}

/** Sets `failure.cause` if `details`, an error's `data` or a result's `_meta`, names a kept one. */
export function attachIncident(failure: object, details: unknown): void {
  const id = (details as Record<string, string> | undefined)?.["ferrule/incident"] ?? "";
  if (!kept.has(id)) return;
  const value = kept.get(id);
  kept.delete(id);
  Object.defineProperty(failure, "cause", { value, configurable: true, writable: true });
}
