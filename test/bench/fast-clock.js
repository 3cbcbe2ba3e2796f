// For `node --import`: makes the process's clocks and timers run CLOCK_SPEED times as fast, from CLOCK_EPOCH_MS on.
const speed = Number(process.env.CLOCK_SPEED);
const epochMs = Number(process.env.CLOCK_EPOCH_MS);
const real = { wall: Date.now, monotonic: performance.now.bind(performance), setTimeout };

Date.now = () => epochMs + (real.wall() - epochMs) * speed;
performance.now = () => real.monotonic() * speed;
globalThis.setTimeout = (call, ms = 0, ...args) => real.setTimeout(call, ms / speed, ...args);
globalThis.Date = new Proxy(Date, {
  construct: (target, args, newTarget) =>
    Reflect.construct(target, args.length > 0 ? args : [Date.now()], newTarget),
});
