import { escapeText } from '../../shared/escape-text.ts';
import type { LogLine } from './split-lines.ts';

export interface LineStyle {
  prefix?: boolean;
  timestamps?: boolean;
  isTerminal: boolean;
}

/** Spelled out, these would bury the words of a coloured log and defeat grep. */
const colourCodes = new RegExp(`${String.fromCodePoint(0x1b)}\\[[\\d;:]*m`, 'g');

/** Prefixed lines are escaped in a pipe too: it often ends at a terminal, where a return could forge a prefix. */
export function formatLines(label: string, lines: LogLine[], style: LineStyle): string {
  const { prefix = true, timestamps, isTerminal } = style;
  const head = prefix ? `[${escapeText(label)}] ` : '';
  const show = (text: string): string =>
    prefix || isTerminal
      ? text.replaceAll(colourCodes, '').replace(/\r$/, '').split('\t').map(escapeText).join('\t')
      : text;
  return lines.map(({ stamp, text }) => `${head}${timestamps ? `${stamp} ` : ''}${show(text)}\n`).join('');
}
