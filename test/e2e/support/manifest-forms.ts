/** Files that kubectl reads, each of which must give `apply` the same objects. */

const head = 'apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\n';
const spec = (body: string) => `${head}spec:\n${body}\n`;
const second = head.replace('name: a', 'name: b');
const json = (name: string, rest = '') =>
  `{"apiVersion":"example.com/v1","kind":"Thing","metadata":{"name":"${name}"}${rest}}`;

export const manifestForms: Record<string, string> = {
  'a kind in lower case': head.replace('Thing', 'postgresql'),
  'a free name of a role':
    'apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: "a:B c"}\n',
  'a free name of a budget': 'apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: Web_PDB}\n',
  'plain values': spec(
    '  a: [yes, No, on, y, oN, ~, 0644, 0o17, 089, 0x1F, 0b11, -0b1, +1, 1_000, 1e3, .5, 5., 1.10, 1:30, 2026-01-02, 1.2.3, =, <<, _1, 0_8]',
  ),
  'large integers': spec('  a: [9007199254740993, -9223372036854775808]'),
  tags: spec(
    '  a: [!!str 1, !!int "1", !!float 1, !!bool "yes", !!null "", !other 1, ! 2, !!timestamp 2026-01-02]\n  b: !!map {c: !!seq [1]}\n  c: !!set {d, e}\n  d: !!str\n  e: !!omap [f: 1]',
  ),
  binary: spec('  a: !!binary aGVsbG8=\n  b: !!binary |\n    aGVs\n    bG8='),
  merges: spec(
    '  one: &one {a: 1, b: 1}\n  two: {a: 0, <<: [*one, {b: 2, c: 2}], c: 3}\n  three:\n    <<: *one\n    <<: {d: 1}\n  four: {"<<": *one}\n  five: {!!merge <<: *one}',
  ),
  anchors: spec('  &k a: &v 1\n  b: {*k : *v}\n  c: &v 2\n  d: [*v,*v]\n  e: &none\n  f: *none'),
  'keys that are not text': spec('  on: 1\n  010: 2\n  1.5: 3\n  2.0: 4\n  2026-01-02: 5\n  ? long\n  : 6'),
  'a repeated key': spec('  a: 1\n  b: {c: [1], d: 2}\n  a: 1\n  b: {d: 2, c: [1]}'),
  'quotes that close at the indent of their key': spec(
    `  a: "one\n    two\n  "\n  b: '{\n    "c": 1\n  }'\n  d: 1`,
  ),
  'quoted lines with no indent': spec(
    `  a:\n  - b: "one\ntwo \\\nthree\n\n# four: \\"\n"\n    c: 'it''\ns'\n    d: |\n      "e\n      f`,
  ),
  'brackets with no indent': spec(
    '  a: [\n1, "two\nthree", {b:\nc},\n# comment\n\t4\n]\n  d: {\n  e: f\n  }\n  g: 1',
  ),
  escapes: spec(String.raw`  a: "\' \\' \" \0 \e \N \_ \L \P \x41 \u0080 \U0001F600 \	 \ "`),
  tabs: spec(
    '  a:\tb\t\n  c: d\t# e\n  f: |\n    g\n    \tg\n    \t\n  h: [\ti,\tj]\n  k: "l\n\tm"\n  n1: o\n   \tp',
  ),
  comments: `# a\n${spec('# b\n  a: "b"# c\n  d: [e]# f\n  g: h#i\n  j: |# k\n    # l\n # m\n  o: "p"\n      # q')}`,
  blocks: spec(
    '  a: |+\n    b\n\n  c: >-\n    d\n    e\n\n     f\n  g: |2\n      h\n  i: |\n  j: >\n\n    k\n  l: |\n    m\n      \n',
  ),
  'a block at the end of the file': `${head}spec:\n  a: |\n    b`,
  'colons and dashes': spec(
    '  a: [b:c, http://d:80/e, {"f":1}, g: h, -i]\n  j: :k\n  l: ?m\n  o: -p\n  q: {r, s: }\n  t:\n  - - u\n  -\n  - v: w',
  ),
  'line separators': spec(
    `  a: |\n    b\u2028    c\n     d\u2029      e\n  f: 'g\u2028    h'\n  i: "j\u2028k"`,
  ),
  separators: `---\n--- # a\n${head}---   \n\n---\t\n# b\n---\n${second}...\n---\n`,
  'null documents': `null\n---\n${head}---\n~\n`,
  'an indented document': head.replaceAll(/^(?=.)/gm, '  '),
  'a byte order mark on each document': `\ufeff${head}---\n\ufeff${second}`,
  'CRLF in a block': spec('  a: |\n    b\n    c').replaceAll('\n', '\r\n'),
  'JSON objects in a row': `${json('a')}${json('b')} ${json('c')}\n\n\t${json('d')}\n`,
  'JSON documents': `---\n${json('a')}\n---\n${json('b')}\n`,
  'JSON text': json(
    'a',
    `,\n"spec"\n:\n{"a":"\\ud83d\\ude00\\/\u0085\u2028 \u007f","b":[1.0,1E2,-0.5],"${'k'.repeat(2000)}":1}`,
  ),
  'YAML in braces': '{apiVersion: example.com/v1, kind: Thing,\nmetadata: {name: a}}\n',
  lists: `apiVersion: v1\nkind: List\nitems:\n- ${json('a')}\n---\napiVersion: v1\nkind: List\nitems:\n---\napiVersion: example.com/v1\nkind: ThingList\nitems:\n- metadata: {name: b}\n`,
  'a kind that ends in List': head.replace('Thing', 'AllowList'),
  'a spec that is no map': `${head}spec: [a]\n`,
  'a dash or a colon that ends text in brackets': spec(
    '  a: [cat, -]\n  b: [echo, done:]\n  c: {d:}\n  e: {f:g}\n  h: [i,]',
  ),
  'an alias as a key': spec('  a: &x 1\n  b: {*x: 2}\n  c:\n    *x: 3'),
  'a block header below its key': spec('  a:\n  |\n   b\n  c:\n  - |\n    d\n  - >1\n    e'),
  'floats as keys': spec('  1e3: a\n  1e7: b\n  3.14159265359: c\n  0.00001: d\n  12345678: e'),
  'odd numbers': spec('  a: [1e400, 0X1F, 0O7, -.5, +.5e1, -0, ._5]'),
  'a comment against a separator': `${head}---#a\n${second}`,
  'JSON and then YAML': `${json('a')}\n---\n${second}`,
  'blanks at the end of the file': `${head}spec:\n  a: |+\n    b\n  `,
};
