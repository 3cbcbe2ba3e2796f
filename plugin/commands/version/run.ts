import { version } from '../../../shared/base/version.ts';
import { type Outcome, printLine } from '../../cli/results.ts';
import type { VersionFlags } from './command.ts';

export async function runVersion(flags: VersionFlags): Promise<Outcome> {
  await printLine(`Client Version: ${version}`);
  if (flags.client) return { coverage: 'none' };
  // The client is loaded lazily, so that `--client` starts fast.
  const { askHub, openControlPlane } = await import('../../client/hub/control-plane.ts');
  await using plane = await openControlPlane(flags);
  const hub = await askHub<{ version: string }>(plane, '/version');
  await printLine(`Hub Version: ${hub.version}`);
  return { coverage: 'none' };
}
