import { expect } from 'vitest';

/** Matches the error with which a command refuses bad input. */
export const refusal = (message: RegExp, code = 'Usage') =>
  expect.objectContaining({ code, message: expect.stringMatching(message) });
