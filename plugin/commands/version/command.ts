import { version } from '../../../shared/base/version.ts';
import { defineCommand } from '../../cli/command.ts';
import { printLine } from '../../cli/terminal.ts';

export const versionCommand = defineCommand({
  name: 'version',
  description: 'Show the versions of this plugin and of the hub',
  options: { client: { type: 'boolean', description: 'Do not ask the hub' } },
  examples: [
    ['version', 'Both versions'],
    ['version --client', "Only the plugin's, with no connection"],
  ],
  async run(flags) {
    await printLine(`Client Version: ${version}`);
    if (flags.client) return { coverage: 'none' };
    const { openControlPlane } = await import('../../client/hub/control-plane.ts');
    const { askHub } = await import('../../client/hub/requests.ts');
    await using plane = await openControlPlane(flags);
    const hub = await askHub<{ version: string }>(plane, '/version');
    await printLine(`Hub Version: ${hub.version}`);
    return { coverage: 'none' };
  },
});
