import { Readable } from 'node:stream';
import { expect, onTestFinished, test, vi } from 'vitest';
import { chooseRebalanceToken } from '../../../../../plugin/commands/placement/rebalance.ts';
import { rollbackPrefix } from '../../../../../shared/api/placement.ts';
import { old, snapshot } from '../../../support/placement-snapshot.ts';

test('on a terminal, only a yes gives a token that rolls back', async () => {
  onTestFinished(() => void vi.restoreAllMocks());
  vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  const answer = (line: string) => {
    vi.spyOn(process, 'stdin', 'get').mockReturnValue(Object.assign(Readable.from([line]), { isTTY: true }));
    return chooseRebalanceToken(snapshot(old({ newerRevision: 9 })).placement);
  };
  await expect(answer('\n')).rejects.toThrow('nothing is changed');
  expect(await answer('y\n')).toMatch(new RegExp(`^${rollbackPrefix}`));
});
