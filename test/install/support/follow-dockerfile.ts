import { cpSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Sandbox } from '../../harness/sandbox.ts';
import type { Checkout } from './copy-checkout.ts';

const linesOf = (file: string) =>
  readFileSync(file, 'utf8')
    .replaceAll('\\\n', ' ')
    .split('\n')
    .filter((line) => line && !line.startsWith('#'));

/**
 * Takes the Dockerfile's steps with a folder for each stage, and this machine in place of the base image. Returns
 * the last stage's folder, and where its PATH has the entry point.
 */
export async function followDockerfile(sandbox: Sandbox, checkout: Checkout) {
  const context = sandbox.path('context');
  const [ignored, ...allowed] = linesOf(join(checkout.dir, '.dockerignore'));
  if (ignored !== '*') throw new Error('.dockerignore must ignore everything, and then list the exceptions');
  // As in a checkout that only its owner may read.
  const names = allowed.map((line) => line.slice(1)).join(' ');
  await checkout.run(`umask 077; mkdir "$TO"; cp -R ${names} "$TO"`, { env: { TO: context } });

  const stages = new Map<string, string>();
  let [stage, cwd, path, entryPoint] = ['', '', '', ''];
  for (const line of linesOf(join(checkout.dir, 'manifests/Dockerfile'))) {
    const [instruction, ...words] = line.split(/ +/);
    const rest = words.join(' ');
    if (instruction === 'FROM') {
      const name = / AS (\S+)$/.exec(rest)?.[1] ?? 'last';
      cwd = stage = sandbox.path(`stages/${name}`);
      stages.set(name, stage);
    } else if (instruction === 'WORKDIR') mkdirSync((cwd = join(stage, rest)), { recursive: true });
    else if (instruction === 'RUN') await checkout.run(rest, { cwd });
    else if (instruction === 'COPY') {
      const from = words[0]!.startsWith('--from=')
        ? stages.get(words.shift()!.slice('--from='.length))!
        : context;
      const to = words.pop()!;
      for (const source of words) {
        const target = join(to.startsWith('/') ? stage : cwd, to, to.endsWith('/') ? source : '');
        cpSync(join(from, source), target, { recursive: true, verbatimSymlinks: true });
      }
    } else if (instruction === 'ENV' && rest.startsWith('PATH=')) path = rest.split(/[=:]/)[1]!;
    else if (instruction === 'ENTRYPOINT') [entryPoint] = JSON.parse(rest);
    else if (instruction !== 'USER') throw new Error(`teach followDockerfile this step: ${line}`);
  }
  return { dir: stage, entryPoint: join(stage, path, entryPoint) };
}
