import { escapeText } from '../../shared/base/escape-text.ts';
import { refuse } from '../cli/input.ts';
import { compileTemplate, rootFieldsOf } from './jsonpath/compile.ts';

export type Dialect = 'jsonpath' | 'jsonpath-as-json' | 'go-template';

export interface Template {
  /** Whether it is written for the List that `-o json` prints, and not for one object. */
  readsList: boolean;
  /** Gives one output for each value. */
  render(values: unknown[]): Promise<Buffer[]>;
}

const listFields = ['items', 'coverage'];

const goActions = /\{\{-?\s*(?:\/\*.*?\*\/)?(.*?)\}\}/gs;
/** A key of `index`, a field, or a string that is neither. */
const goTokens = /[.$]\s+"(\w+)"|\.([a-z]\w*)|"(?:\\.|[^"\\])*"|`[^`]*`/gi;

/** A Go template is not parsed here. The first field that it names is the one that is sure to be of the root. */
function firstGoField(source: string): string | undefined {
  return [...source.matchAll(goActions)]
    .flatMap(([, action = '']) => [...action.matchAll(goTokens)])
    .map(([, key, field]) => key ?? field)
    .find(Boolean);
}

export function parseTemplate(
  dialect: Dialect,
  source: string,
  { allowsMissing, isTerminal }: { allowsMissing: boolean; isTerminal: boolean },
): Template {
  const isGo = dialect === 'go-template';
  if (source.trim() === '') {
    refuse(
      isGo
        ? 'the Go template is empty; write it like {{range .items}}{{.metadata.name}} {{end}}'
        : 'the JSONPath template is empty; write it like {.items[*].metadata.name}',
    );
  }
  const jsonpath = isGo
    ? undefined
    : compileTemplate(source, { allowsMissing, asJson: dialect === 'jsonpath-as-json' });
  const fields = isGo ? [firstGoField(source)] : rootFieldsOf(source);
  return {
    readsList: listFields.some((field) => fields.includes(field)),
    async render(values) {
      const outputs = jsonpath
        ? values.map((value) => Buffer.from(jsonpath(value)))
        : await (await import('./go-template.ts')).runGoTemplate(source, values, allowsMissing);
      // A pipe gets the exact bytes, because scripts take whole files out of ConfigMaps this way.
      if (!isTerminal) return outputs;
      return outputs.map((output) => Buffer.from(output.toString().replaceAll(/[^\n\t]+/g, escapeText)));
    },
  };
}

/** Keeps the outputs of several objects apart. */
export function endLine(output: Buffer): Buffer {
  return output.at(-1) === 0x0a ? output : Buffer.concat([output, Buffer.from('\n')]);
}
