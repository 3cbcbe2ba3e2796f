import { dirname } from 'node:path';
import { reservePort } from '../../harness/reserve-port.ts';
import { outputOf, type Sandbox } from '../../harness/sandbox.ts';
import { waitFor } from '../../harness/wait-for.ts';
import { pathWith } from './cached-program.ts';

export type K9s = Awaited<ReturnType<typeof startK9s>>;

/** Runs k9s in a tmux server of the sandbox's own. */
export async function startK9s(sandbox: Sandbox, args: string[]) {
  const settings = { k9s: { skipLatestRevCheck: true, ui: { splashless: true, headless: true } } };
  const env = {
    PATH: pathWith(sandbox, 'k9s'),
    LANG: 'C.UTF-8',
    K9S_CONFIG_DIR: dirname(sandbox.write('k9s/config.yaml', JSON.stringify(settings))),
    K9S_LOGS_DIR: dirname(sandbox.path('k9s/k9s.log')),
    // Go uses no proxy for loopback, so this stops only what k9s might ask of the internet.
    HTTPS_PROXY: `http://127.0.0.1:${await reservePort(sandbox)}`,
  };
  const socket = ['-S', sandbox.path('tmux')];
  // -D keeps the server in the foreground, where the sandbox can end it, and -N keeps clients from starting another.
  sandbox.spawn('tmux', [...socket, '-f', '/dev/null', '-D'], { env, stdio: 'ignore' });
  const tmux = async (...command: string[]) =>
    outputOf(await sandbox.run('tmux', [...socket, '-N', ...command], { env }), 'tmux');
  await waitFor(() => tmux('new-session', '-d', '-x', '200', '-y', '120', 'k9s', ...args), {
    what: 'tmux to start',
    until: () => true,
  });

  /** Returns the screen once it shows all of this. */
  const shows = (...patterns: RegExp[]) =>
    waitFor(() => tmux('capture-pane', '-p'), {
      what: `k9s to show ${patterns.join(' and ')}`,
      until: (screen) => patterns.every((pattern) => pattern.test(screen)),
      timeoutMs: 20_000,
    });
  return {
    shows,
    /** Takes tmux's names of keys. */
    async press(key: string, ...then: RegExp[]) {
      await tmux('send-keys', key);
      return shows(...then);
    },
    /** Opens the view of a resource. */
    async open(resource: string, ...then: RegExp[]) {
      await tmux('send-keys', '-l', `:${resource}`);
      await tmux('send-keys', 'Enter');
      return shows(...then);
    },
  };
}
