import fc from 'fast-check';
import { afterAll, describe, expect, test } from 'vitest';
import { compilePath, compileTemplate } from '../../../../plugin/output/jsonpath/compile.ts';
import { hasCode } from '../../../../shared/base/errors.ts';
import { parseJson } from '../../../../shared/base/json.ts';
import { findBinaries } from '../../../harness/find-binaries.ts';
import { outputOf, Sandbox } from '../../../harness/sandbox.ts';

const json = String.raw`{"apiVersion":"example.com/v1","kind":"Widget",
  "metadata":{"name":"w","labels":{"app.kubernetes.io/name":"web"}},
  "parts":[
    {"name":"a","n":1,"on":true,"f":0.5,"ports":[{"port":80},{"port":443}]},
    {"name":"b)","n":2,"on":false,"f":2.5,"ports":[{"port":53}],"extra":{"deep":"x"}},
    {"name":"c","n":9007199254740993,"f":1.5}],
  "floats":[1.5,0.0001,0.00001,1234567.5,1e21,1e-7,-0.25],"ints":[0,-1,1000000,-9223372036854775808],
  "odd":{"z":"<a&b>\u2028\n\"é😀","10":1,"9":null,"A":[]},"none":null,"empty":[],"a=b":1,"größe":2}`;
const widget = parseJson(json);

describe('against the real kubectl', async () => {
  const { kubectl } = await findBinaries();
  const sandbox = new Sandbox();
  afterAll(() => sandbox.stop());
  const patch = ['patch', '--local', '--type=merge', '-p', '{}', '-f', sandbox.write('widget.json', json)];
  const real = (template: string) => sandbox.run(kubectl, [...patch, '-o', `jsonpath=${template}`]);

  test.concurrent.for(
    String.raw`
      plain } text {.kind}|{$.kind}|{@.kind}|{ .kind }|{.metadata .name}|{.a=b}|{.größe}
      {}
      {.}|{.missing}|{.missing.deeper[0]}|{.kind.x}|{.none}|{.none.x}|{.none[0]}|{.parts.name}
      {.constructor}|{.__proto__}|{.parts.length}|{.kind.length}
      {.metadata.labels.app\.kubernetes\.io/name}|{.metadata.labels['app\.kubernetes\.io/name']}
      {['metadata.name']}|{.metadata.labels['app.kubernetes.io/name']}|{.parts.[0].name}
      {.parts[0].name}|{.parts[-1].name}|{.parts[*].name}|{.empty[*]}|{.parts[*].ports[*].port}
      {.ints[1:]}|{.ints[:2]}|{.ints[-2:]}|{.ints[:-1]}|{.ints[::2]}|{.ints[1:4:2]}|{.ints[9:9]}|{.ints[:]}
      {.parts[].name}|{.parts[].ports[].port}|{.ints[]}|{.parts[?(@.ports[].port==53)].name}
      {.parts[2,0].name}|{.parts[*]['name', 'n']}|{.ints[0:2,-1]}
      {.metadata.labels.*}|{.parts.*.name}|{.ints.*}
      {..port}|{.parts..name}|{..deep}|{..ports[0].port}|{.parts[1].extra..}
      {.parts[?(@.name=="a")].n}|{.parts[?(@.name == 'b)')].n}|{.parts[?(@.name!="a")].n}|{.parts[?(@.name>"a")].n}
      {.parts[?(@.n<2)].name}|{.parts[?(@.n<=2)].name}|{.parts[?(@.n>=2)].name}|{.parts[?(@.f>1.0)].name}
      {.parts[?(@.n==9007199254740993)].name}|{.parts[?(@.n==9007199254740992)].name}|{.ints[?(@<-1)]}
      {.parts[?(@.on==true)].name}|{.parts[?(@.on!=true)].name}|{.parts[?(@.on)].name}|{.parts[?(@.extra.deep)].n}
      {.parts[?(@.ports[0].port==53)].name}|{.parts[?(@.n==@.n)].name}|{.parts[?(@.n==@.missing)].name}
      {range .parts[*]}{.name}{"\t"}{range .ports[*]}[{.port}]{end}{'\n'}{end}after {.kind}
      {range .empty[*]}x{end}|{range .missing}x{end}|{range .ints}<{@}>{end}|{range.parts[*]}{$.name}{ end }
      {range .parts[*]}{.name}
      {"a}b{"}|{"\"\\\u00e9\x41\101\xc3\xa9\U0001F600"}|{'it\'s'}|{1}|{-1.50}|{true}|{.missing "x"}
      {.floats[*]}|{.floats}|{.ints[*]}|{.ints}
      {.odd}|{.odd.z}|{.odd.9}|{.odd.A}|{.parts[1]}`
      .trim()
      .split(/\n */),
  )('%s prints the same', async (template, { expect }) => {
    expect(compileTemplate(template)(widget)).toBe(outputOf(await real(template), template));
  });

  test.concurrent.for(
    String.raw`{.kind {kind} {end} {.parts[} {.parts[a]} {.parts["name"]} {"open} {"\q"} {....a} {.a,.b}
      {.parts[3]} {.parts[-4]} {.empty[0]} {.empty[]} {.parts[1:9]} {.parts[2:1]} {.parts[::0]} {.kind[0]} {.metadata[*]}
      {.parts[?(@.n=1)]} {.parts[?(@.n=="1")]} {.parts[?(@.name==a)]} {.parts[?(@.on>true)]}
      {.parts[?(@.ports[*].port==80)]} {.parts[?(@.n==1&&@.on)]} {.metadata[?(@.name)]}`.split(/\s+/),
  )('%s is refused by both', async (template, { expect }) => {
    expect(() => compileTemplate(template)(widget)).toThrow(expect.objectContaining({ code: 'Usage' }));
    expect(await real(template)).toMatchObject({ code: 1, stderr: expect.stringMatching(/jsonpath/) });
  });

  test.concurrent.for([
    '{.parts[*].name}',
    '{.odd}{.missing}{.none}',
    'text {range .parts[*]}{.ports}{"\\n"}{end}',
    '{.ints}{.floats[*]}',
  ])('%s prints the same as JSON', async (template, { expect }) => {
    const theirs = await sandbox.run(kubectl, [...patch, '-o', `jsonpath-as-json=${template}`]);
    expect(compileTemplate(template, { asJson: true })(widget)).toBe(outputOf(theirs, template));
  });

  test.concurrent.for([
    '{.missing}',
    '{.parts[*].extra}',
    '{.empty[*].missing}',
    '{range .parts[*]}{.on}{end}',
    '{.parts[?(@.on==true)].name}',
    '{.parts[?(@.extra)].name}',
  ])('%s fails in both or in neither, when missing keys are not allowed', async (template, { expect }) => {
    const theirs = await sandbox.run(kubectl, [
      ...patch,
      '--allow-missing-template-keys=false',
      '-o',
      `jsonpath=${template}`,
    ]);
    let ours: string | undefined;
    try {
      ours = compileTemplate(template, { allowsMissing: false })(widget);
    } catch (error) {
      if (!hasCode(error, 'Usage')) throw error;
    }
    expect(ours).toBe(theirs.code === 0 ? theirs.stdout : undefined);
  });
});

test('an empty list does not hide the lists after it, as it does in kubectl', () => {
  expect(compileTemplate('{[*][*]}')([[1], [], [2]])).toBe('1 2');
});

test('an error says where', () => {
  expect(() => compileTemplate('{.parts[x].name}')).toThrow('at character 9, "x].name}": expected an index');
  expect(() => compileTemplate('{.kind')).toThrow('at its end, after "{.kind": expected }');
});

test.each(['.parts[*].name', 'parts[*].name', '{.parts[*].name}', '{parts[*].name}', '$.parts..name'])(
  'a column or a sort key may be written %s',
  (path) => expect(compilePath(path)(widget)).toEqual(['a', 'b)', 'c']),
);

test.each(['', '{}', '{.a', '.a}', '{.a}{.b}', '.a,.b'])('"%s" is not one path', (path) => {
  expect(() => compilePath(path)).toThrow(expect.objectContaining({ code: 'Usage' }));
});

test('deep data and long templates do not overflow the stack', () => {
  const deep = `${'{"a":'.repeat(10_000)}1${'}'.repeat(10_000)}`;
  expect(compileTemplate('{@}')(JSON.parse(deep))).toBe(deep);
  expect(compilePath('..a')(JSON.parse(deep))).toHaveLength(10_000);
  expect(compileTemplate(`{${'.a'.repeat(50_000)}}`)(widget)).toBe('');
  for (const text of ['{range @}'.repeat(50_000), `{${'[?('.repeat(50_000)}`]) {
    expect(() => compileTemplate(text)).toThrow(expect.objectContaining({ code: 'Usage' }));
  }
});

test('any text gives an answer or a usage error, and reads nothing inherited', () => {
  const pieces =
    String.raw`{ } {range {end} . .. .* [*] [0] [-1] [1:] [0,0] [ ] [?( )] @ $ == < ' " \ , : 1 true
    .parts .name .ports .trap .constructor .__proto__ ['trap'] [?(@.trap)] [?(@.n>1)] 😀`.split(/\s+/);
  const text = fc.array(fc.oneof({ weight: 9, arbitrary: fc.constantFrom(...pieces, ' ') }, fc.string()));
  const parent = {
    get trap() {
      throw new Error('an inherited property was read');
    },
  };
  const data = JSON.parse(json, (_, value) =>
    value?.constructor === Object ? Object.setPrototypeOf(value, parent) : value,
  );
  let answers = 0;
  const property = fc.property(text, (parts) => {
    const body = parts.join('');
    for (const run of [
      () => compileTemplate(body),
      () => compileTemplate(`{${body}}`),
      () => compilePath(body),
    ]) {
      try {
        run()(data);
        answers++;
      } catch (error) {
        if (!hasCode(error, 'Usage')) throw error;
      }
    }
  });
  fc.assert(property, { seed: 1, numRuns: 5000 });
  expect(answers).toBeGreaterThan(3000);
});
