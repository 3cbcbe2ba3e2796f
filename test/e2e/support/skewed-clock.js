// For `node --import`: moves the process's wall clock by CLOCK_SKEW_MS, at once or at the signal in CLOCK_SKEW_AT.
const { CLOCK_SKEW_MS, CLOCK_SKEW_AT } = process.env;
let skewMs = CLOCK_SKEW_AT ? 0 : Number(CLOCK_SKEW_MS);
if (CLOCK_SKEW_AT) process.on(CLOCK_SKEW_AT, () => (skewMs = Number(CLOCK_SKEW_MS)));
const realNow = Date.now;
Date.now = () => realNow() + skewMs;
globalThis.Date = new Proxy(Date, {
  construct: (target, args, newTarget) =>
    Reflect.construct(target, args.length > 0 ? args : [Date.now()], newTarget),
});
