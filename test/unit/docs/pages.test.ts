import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { commands } from '../../../plugin/commands/index.ts';
import { hasShape } from '../../docs/has-shape.ts';
import { readPages, root } from '../../docs/read-pages.ts';
import { readSteps } from '../../docs/read-steps.ts';

const pages = readPages().map((page) => ({ ...page, url: new URL(page.path, root) }));
const proseOf = (path: string) => pages.find((page) => page.path === path)!.prose;
const linksIn = (prose: string) => [...prose.matchAll(/\]\(([^)\s]+)/g)].map(([, target]) => target);

/** As GitHub makes them. The numbered ones of a repeated heading are left out, since they move. */
const anchorsIn = (prose: string) =>
  [...prose.matchAll(/^#+ (.*)/gm)].map(
    ([, heading]) =>
      `#${heading
        .toLowerCase()
        .replaceAll(/[^\p{L}\p{N} _-]/gu, '')
        .replaceAll(' ', '-')}`,
  );

test.each(pages)('every relative link in $path leads somewhere', ({ prose, url }) => {
  const broken = linksIn(prose).filter((link) => {
    const target = new URL(link, url);
    if (target.protocol !== 'file:') return false;
    const page = pages.find((other) => other.url.pathname === target.pathname);
    return target.hash ? !anchorsIn(page?.prose ?? '').includes(target.hash) : !existsSync(target);
  });
  expect(broken).toEqual([]);
});

test.each(pages)('every path of the project that $path names exists', ({ prose }) => {
  const paths = [...prose.matchAll(/`((?:agent|plugin|shared|test)\/[\w./-]*)`/g)].map(([, path]) => path);
  expect(paths.filter((path) => !existsSync(new URL(path, root)))).toEqual([]);
});

test('the README leads to every page', () => {
  const linked = ['README.md', ...linksIn(proseOf('README.md'))];
  expect(pages.map(({ path }) => path).filter((path) => !linked.includes(path))).toEqual([]);
});

test('the page of commands leads to every command', () => {
  const page = proseOf('docs/commands.md');
  expect(commands.map(({ name }) => name).filter((name) => !page.includes(`[\`${name}\`](`))).toEqual([]);
});

test('a block is split into commands, with their exit codes and output', () => {
  expect(readSteps({ language: 'sh', text: 'a \\\n  b\n\n# remark\nc |\n  d # exits 3\n' })).toEqual([
    { command: 'a \\\n  b', code: 0 },
    { command: 'c |\n  d # exits 3', code: 3 },
  ]);
  expect(readSteps({ language: 'console', text: '$ a\none\n$ b\n' })).toEqual([
    { command: 'a', code: 0, shown: ['one'] },
    { command: 'b', code: 0, shown: [] },
  ]);
});

test.each([
  ['other ages and widths', 'eu-1  1/1  2m3s\n\nwarning: late\n', true],
  ['another cluster', 'eu-2 1/1 5s\nwarning: late\n', false],
  ['another count', 'eu-1 0/1 5s\nwarning: late\n', false],
  ['a cell less', 'eu-1 1/1\nwarning: late\n', false],
  ['a line less', 'eu-1 1/1 5s\n', false],
  ['a line more', 'eu-1 1/1 5s\nwarning: late\nerror\n', false],
])('output with %s', (_, output, fits) => {
  expect(hasShape(output, ['eu-1   1/1   5s', 'warning: …'])).toBe(fits);
});
