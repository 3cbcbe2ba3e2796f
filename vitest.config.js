import { defineConfig } from 'vitest/config';

// A fleet takes both cores of a small machine, and its verdicts depend on timely answers.
const withFleet = {
  fileParallelism: false,
  sequence: { groupOrder: 1 },
  testTimeout: 120_000,
  hookTimeout: 300_000,
};

export default defineConfig({
  test: {
    projects: [
      { test: { name: 'unit', include: ['test/unit/**/*.test.ts'], maxWorkers: 2, testTimeout: 60_000 } },
      { test: { name: 'sim', include: ['test/sim/*.test.ts'], maxWorkers: 2, testTimeout: 120_000 } },
      ...['e2e', 'stress', 'install', 'upgrade'].map((name) => ({
        test: { name, include: [`test/${name}/**/*.test.ts`], ...withFleet },
      })),
      {
        test: {
          name: 'interop',
          include: ['test/interop/**/*.test.ts', 'test/stress/replicas.test.ts'],
          provide: { balancer: 'haproxy' },
          ...withFleet,
        },
      },
    ],
  },
});
