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

export const outputFormatsInWords = `${outputFormats.slice(0, -1).join(', ')} or ${outputFormats.at(-1)}`;
