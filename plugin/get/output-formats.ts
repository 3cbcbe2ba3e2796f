/** What `get -o` takes. A word after `=` stands for the format's argument. */
export const outputFormats = [
  'wide',
  'json',
  'yaml',
  'name',
  'custom-columns=SPEC',
  'custom-columns-file=FILE',
  'jsonpath=TEMPLATE',
  'jsonpath-file=FILE',
];
