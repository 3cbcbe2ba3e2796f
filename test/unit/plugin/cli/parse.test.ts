import { describe, expect, test } from 'vitest';
import { renderOptions } from '../../../../plugin/cli/help.ts';
import { parseCommandLine } from '../../../../plugin/cli/parse.ts';
import { commands } from '../../../../plugin/commands/index.ts';

async function parse(line: string) {
  const parsed = await parseCommandLine(line.split(' '), commands);
  return 'help' in parsed
    ? parsed
    : { ...parsed.flags, name: parsed.command.name, operands: parsed.operands };
}

describe('arguments are read as kubectl reads them', () => {
  test.each([
    [
      'get pods -ojson -lapp=web -nkube-system',
      { output: 'json', selector: 'app=web', namespace: 'kube-system' },
    ],
    ['get pods -Ao=yaml', { allNamespaces: true, output: 'yaml' }],
    ['-n get -o wide get pods', { name: 'get', namespace: 'get', output: 'wide', operands: ['pods'] }],
    ['get pods -n a --namespace=b -owide -o json', { namespace: 'b', output: 'json' }],
    ['get pods --clusters a,b --clusters=c', { clusters: ['a', 'b', 'c'] }],
    ['get pods --as-group cn=a,dc=b --as-group c', { asGroup: ['cn=a,dc=b', 'c'] }],
    ['get pods -A --all-namespaces=false', { allNamespaces: false }],
    ['get pods -A=True', { allNamespaces: true }],
    ['get -A pods false', { allNamespaces: true, operands: ['pods', 'false'] }],
    ['get pods help 1e3 007 -n 010', { operands: ['pods', 'help', '1e3', '007'], namespace: '010' }],
    ['get pods --token -abc', { token: '-abc' }],
    ['get pods -- -odd', { operands: ['pods', '-odd'], output: undefined }],
    ['get pods --clusters= --namespace=', { clusters: [], namespace: '' }],
    ['get pods', { timeout: '10s', clusters: undefined, allNamespaces: undefined }],
  ])('%s', async (line, expected) => {
    expect(await parse(line)).toMatchObject(expected);
  });
});

describe('a mistake is named, with the help to read', () => {
  test.each([
    [
      'gte pods',
      /^unknown command "gte" \(did you mean get\?\); the commands are .*get, .*; see: kubectl fed --help$/,
    ],
    ['--bogus', /^unknown flag --bogus; see: kubectl fed --help$/],
    [
      'get pods --allNamespaces',
      /^unknown flag --allNamespaces \(did you mean --all-namespaces\?\); see: kubectl fed get --help$/,
    ],
    ['get pods --selctor a=b', /^unknown flag --selctor \(did you mean --selector\?\);/],
    ['get pods --exclude eu-1', /did you mean --exclude-clusters\?/],
    ['get pods --frobnicate', /^unknown flag --frobnicate; see/],
    ['get pods --A', /^unknown flag --A; see/],
    ['get -f web.yaml', /^kubectl fed does not have kubectl's -f; name the objects as TYPE\/NAME;/],
    ['get pods --chunk-size=0', /^kubectl fed does not have kubectl's --chunk-size; .*leave it out;/],
    ['clusters -v6', /^kubectl fed does not have kubectl's -v;/],
    ['clusters --raw /', /^unknown flag --raw;/],
    ['get pods -Az', /^unknown flag -z;/],
    ['get pods -l', /^--selector needs a value;/],
    ['clusters -oxml', /^--output is one of .*json.*, not "xml";/],
    ['get pods -A=maybe', /^--all-namespaces is true or false, not "maybe";/],
    ['get -A', /^get needs TYPE/],
    ['version now', /^unexpected argument "now";/],
  ])('%s', async (line, message) => {
    await expect(parse(line)).rejects.toMatchObject({
      code: 'Usage',
      message: expect.stringMatching(message),
    });
  });
});

const helpOf = async (line: string) => (await parse(line)).help ?? '';
const tooWide = (text: string) => text.split('\n').filter((line) => line.length > 80);

test.each(commands)('the help of $name fits 80 columns, and its examples can be pasted', async (command) => {
  const { name, examples, options } = command;
  const help = await helpOf(`${name} -h`);
  expect(await helpOf(`help ${name}`)).toBe(help);
  expect(tooWide(help)).toEqual([]);
  expect(help.match(/^\w+:$/gm)?.[0]).toBe('Examples:');
  expect(help.match(/^ {2}(-\w,| {3}) --[a-z]/gm)?.length ?? 0).toBeGreaterThanOrEqual(
    Object.keys(options).length,
  );
  expect(help).not.toContain('--tls-server-name');
  const pasted = help.replaceAll(/ \\\n +/g, ' ').split('\n');
  for (const [args] of examples) {
    expect(pasted).toContain(`  kubectl fed ${args}`);
    expect(await parse(args.replace(/ (\||>|&&) .*/, ''))).toMatchObject({ name });
  }
});

test('the overview has examples first, and then every command once, under its task', async () => {
  const help = await helpOf('--help');
  expect(tooWide(help)).toEqual([]);
  expect(help.match(/^\S.*:$/gm)?.[0]).toBe('Examples:');
  for (const { name } of commands) expect(help.match(new RegExp(`^  ${name}  `, 'gm'))).toHaveLength(1);
  expect(help).toContain('kubectl fed options');
});

test('options lists the connection flags', () => {
  expect(renderOptions()).toMatch(/-n, --namespace=.*--tls-server-name=/s);
  expect(tooWide(renderOptions())).toEqual([]);
});
