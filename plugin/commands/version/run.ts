import { version } from '../../../shared/base/version.ts';
import type { Flags } from '../../cli/command.ts';
import type { Outcome } from '../../cli/outcome.ts';
import { printLine } from '../../cli/terminal.ts';

export async function runVersion(flags: Flags & { client?: boolean }): Promise<Outcome> {
  await printLine(`Client Version: ${version}`);
  if (flags.client) return { coverage: 'none' };
  const { openControlPlane } = await import('../../client/hub/control-plane.ts');
  const { askHub } = await import('../../client/hub/requests.ts');
  await using plane = await openControlPlane(flags);
  const hub = await askHub<{ version: string }>(plane, '/version');
  await printLine(`Hub Version: ${hub.version}`);
  return { coverage: 'none' };
}
