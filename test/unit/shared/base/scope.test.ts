import { once } from 'node:events';
import { PassThrough } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { setTimeout } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { Scope } from '../../../../shared/base/scope.ts';

test("a scope aborts once, with its parent's first reason", () => {
  const parent = new Scope();
  const { signal } = new Scope(parent.signal);
  const listener = vi.fn<() => void>();
  signal.addEventListener('abort', listener);
  signal.throwIfAborted();
  for (const reason of ['first', 'second']) parent.abort(new Error(reason));
  expect(listener).toHaveBeenCalledOnce();
  expect(() => signal.throwIfAborted()).toThrow('first');
  expect(new Scope(signal).signal).toMatchObject({ aborted: true, reason: signal.reason });
});

test("Node.js takes a scope's signal wherever the product passes one", async () => {
  const scope = new Scope();
  const { signal } = scope;
  const target = new EventTarget();
  const listener = vi.fn<() => void>();
  target.addEventListener('news', listener, { signal });
  const waits = Promise.allSettled([
    once(signal, 'abort'),
    once(target, 'never', { signal }),
    setTimeout(3_600_000, undefined, { signal }),
    pipeline(new PassThrough(), new PassThrough(), { signal }),
  ]);
  scope.abort();
  target.dispatchEvent(new Event('news'));
  expect((await waits).map(({ reason }) => reason?.name)).toEqual([
    undefined,
    ...Array(3).fill('AbortError'),
  ]);
  expect(listener).not.toHaveBeenCalled();
});
