import { defineConfig } from 'vitest/config';

// Apart from the other suites, since only main.ts may start it: it first checks that the cluster has no install.
// Each test builds on the one before, so the first failure ends the run.
export default defineConfig({
  cacheDir: '../../node_modules/.vite',
  test: { bail: 1, reporters: ['verbose'], testTimeout: 900_000, hookTimeout: 120_000 },
});
