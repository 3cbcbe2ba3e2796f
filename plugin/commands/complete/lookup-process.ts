/**
 * A lookup runs in a process and a session of its own. So neither it nor a login program has a terminal to write
 * to or to prompt on, and whatever hangs, even a DNS query, can be left behind and ended.
 */
import { fork } from 'node:child_process';

/** As long as a person will wait at a frozen prompt, and enough for a cloud CLI to hand over a cached login. */
const deadlineMs = 2500;

/** Keeps a login program from opening a browser, if it follows the environment. */
const noBrowser = { BROWSER: 'false', DISPLAY: undefined, WAYLAND_DISPLAY: undefined };

/** Runs `script` again, to call `answerLookup`. Any failure gives no names: the command itself will explain it. */
export async function askLookup(script: string, args: string[]): Promise<string[]> {
  const child = fork(script, args, {
    detached: true,
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    env: { ...process.env, ...noBrowser },
  });
  const names = await new Promise<string[]>((resolve) => {
    const giveUp = (): void => resolve([]);
    child.once('message', resolve).once('disconnect', giveUp).once('error', giveUp);
    setTimeout(giveUp, deadlineMs).unref();
  });
  if (child.connected) child.disconnect();
  child.unref();
  return names;
}

/** Sends the names to the parent. When the parent leaves, Ctrl-C included, this kills its own process group. */
export async function answerLookup(find: () => Promise<string[]>): Promise<void> {
  const end = (): void => void process.kill(-process.pid, 'SIGKILL');
  process.once('disconnect', end).once('exit', end);
  if (!process.connected) end();
  process.send?.(await find());
}
