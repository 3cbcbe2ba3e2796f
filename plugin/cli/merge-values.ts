import type { Option } from './command.ts';

/** The value of a flag that was given once or more. */
export function mergeValues(option: Option, values: unknown[]): unknown {
  if (option.type !== 'list') return values.at(-1);
  if (option.verbatim) return values;
  const items = values.join(',').split(',');
  return items.map((item) => item.trim()).filter((item) => item !== '');
}
