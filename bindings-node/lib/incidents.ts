// Exceptions that handlers threw for clients in this process, until the client picks them up as
// the cause of its failure.

const MOST_KEPT = 256;
const kept = new Map<string, unknown>();

export function keepIncident(id: string, exception: unknown): void {
  kept.set(id, exception);
  if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value as string);
}

/** Sets `failure.cause` if `mention` has the id of a kept exception. */
export function attachIncident(failure: object, mention: unknown): void {
  if (typeof mention !== "string") return;
  for (const [id, value] of kept) {
    if (!mention.includes(id)) continue;
    kept.delete(id);
    Object.defineProperty(failure, "cause", { value, configurable: true, writable: true });
  }
}
