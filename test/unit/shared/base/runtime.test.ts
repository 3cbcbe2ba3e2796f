import { once } from 'node:events';
import { PassThrough } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { setTimeout } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { Scope, sleep, withIdleTimeout } from '../../../../shared/base/runtime.ts';
import { ManualClock } from '../../support/manual-clock.ts';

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

test("a deadline's message says how long it waited", async () => {
  const clock = new ManualClock();
  const plain = new Scope().setDeadline(clock, 1500);
  const described = new Scope().setDeadline(clock, 2000, (waited) => `silent for ${waited}`);
  await clock.advance(2000);
  expect(plain.signal.reason).toMatchObject({ code: 'Timeout', message: 'no answer in 1.5s' });
  expect(described.signal.reason).toMatchObject({ code: 'Timeout', message: 'silent for 2s' });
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

test("a scope's signal fires inside AbortSignal.any", () => {
  const parent = new Scope();
  const any = AbortSignal.any([new Scope(parent.signal).signal, new AbortController().signal]);
  const listener = vi.fn<() => void>();
  any.addEventListener('abort', listener);
  const reason = new Error('stopping');
  parent.abort(reason);
  expect(listener).toHaveBeenCalledOnce();
  expect(any.reason).toBe(reason);
});

describe('an idle timeout of 100 ms', () => {
  /** Reads a source that waits for each of the gaps in turn, and spends `readMs` on each value. */
  async function read(gapsMs: number[], readMs: number, ms: number | (() => number) = 100) {
    const clock = new ManualClock();
    const scope = new Scope();
    const seen: unknown[] = [];
    async function* source() {
      for (const gapMs of gapsMs) {
        await sleep(clock, gapMs, scope.signal);
        scope.signal.throwIfAborted();
        yield gapMs;
      }
    }
    async function consume() {
      for await (const value of withIdleTimeout(source(), { scope, clock, ms, describe: () => 'idle' })) {
        seen.push(value);
        await sleep(clock, readMs);
      }
    }
    void consume().catch(({ code, message }) => seen.push(`${code}: ${message} at ${clock.now()}`));
    await clock.advance(10_000);
    return { seen, isAborted: scope.signal.aborted };
  }

  test('fails a source that is silent from the start, or goes silent later', async () => {
    expect((await read([101], 0)).seen).toEqual(['Timeout: idle at 100']);
    expect((await read([99, 99, 101], 0)).seen).toEqual([99, 99, 'Timeout: idle at 298']);
  });

  test("does not count a slow consumer's time, and ends with its source", async () => {
    expect(await read([99, 99], 1000)).toEqual({ seen: [99, 99], isAborted: false });
  });

  test('can change between waits', async () => {
    const limits = [100, 500, 100];
    expect((await read([99, 499, 101], 0, () => limits.shift())).seen).toEqual([
      99,
      499,
      'Timeout: idle at 698',
    ]);
  });
});
