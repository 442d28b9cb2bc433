// A stream of change notifications, read with `for await`.

import { encode } from "./json.js";
import type { CoreObject } from "./object.js";
import type { Message, SubscriptionFilter } from "./protocol.js";
import { toCore } from "./spelling.js";

const ACKNOWLEDGED = "notifications/subscriptions/acknowledged";

export class Subscription implements AsyncIterable<Message>, AsyncDisposable {
  /** The part of the filter that the server agreed to. */
  filter: SubscriptionFilter = {};
  // Keyed by content: a change that is announced twice before it is read is read once, so a slow
  // reader costs no more memory than there are things to change.
  readonly #unread = new Map<string, Message>();
  readonly #stop = new AbortController();
  #ended: Promise<void> = Promise.resolve();
  #open = true;
  #waiting: (() => void)[] = [];

  /** @internal Settles when the server has acknowledged, so that no later change is missed. */
  static open(source: CoreObject, filter: SubscriptionFilter, signal?: AbortSignal) {
    return new Promise<Subscription>((resolve, reject) => {
      signal?.throwIfAborted();
      const self = new Subscription();
      const onEvent = (event: Message) => {
        if (event.method === ACKNOWLEDGED) {
          self.filter = (event.params?.notifications ?? {}) as SubscriptionFilter;
          return resolve(self);
        }
        self.#unread.set(encode(event), event);
        self.#wake();
      };
      const abort = () => self.#stop.abort(signal?.reason);
      signal?.addEventListener("abort", abort);
      const kept: unknown[] = [];
      self.#ended = source
        .start("listen", toCore({ filter, onEvent }, kept, source.parse), self.#stop.signal, kept)
        .then(
          () => resolve(self),
          (error) => {
            reject(error);
            if (!self.#stop.signal.aborted && error.kind !== "closed") throw error;
          },
        )
        .finally(() => {
          signal?.removeEventListener("abort", abort);
          self.#open = false;
          self.#wake();
        });
      // A failure is for the reader, and there may be none.
      self.#ended.catch(() => undefined);
    });
  }

  #wake(): void {
    for (const wake of this.#waiting.splice(0)) wake();
  }

  /** Ends when the subscription or its client is closed. Leaving the loop closes it. */
  async *[Symbol.asyncIterator](): AsyncGenerator<Message> {
    try {
      while (this.#open || this.#unread.size) {
        if (!this.#unread.size) await new Promise<void>((wake) => this.#waiting.push(wake));
        for (const [key, event] of this.#unread) {
          this.#unread.delete(key);
          yield event;
        }
      }
      await this.#ended;
    } finally {
      await this.close();
    }
  }

  async close(): Promise<void> {
    this.#stop.abort();
    await this.#ended.catch(() => undefined);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
