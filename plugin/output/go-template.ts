/** Go templates are run by the user's kubectl, which needs no server for an object that it reads from its input. */
import { randomUUID } from 'node:crypto';
import { devNull } from 'node:os';
import { FedError } from '../../shared/base/errors.ts';
import { stringifyJson } from '../../shared/base/json.ts';
import { refuse } from '../cli/input.ts';
import { runKubectl } from '../client/kubectl.ts';

/** The template is one argument of kubectl, and Linux allows an argument 128 KiB. */
export const maxTemplateBytes = 100 << 10;

/**
 * Runs a template on each value, in one run of kubectl. kubectl would take a List apart, so the values go inside a
 * wrapper, and a prelude calls the whole template, which kubectl names "output", on each. Putting the user's text
 * inside a `range` would break `$` and `define`. What the text then makes of the wrapper itself is dropped.
 */
export async function runGoTemplate(
  source: string,
  values: unknown[],
  allowsMissing: boolean,
): Promise<Buffer[]> {
  if (Buffer.byteLength(source) > maxTemplateBytes)
    refuse(
      `the Go template is over the limit of ${maxTemplateBytes >> 10} KiB; use -o json with another program`,
    );
  const key = randomUUID();
  // After an error kubectl prints the template and the data, so the mark is spelt in neither.
  const [mark, printMark] = [`${key}>`, `${key}{{">"}}`];
  const prelude = `{{with index . "${key}"}}${printMark}{{range .values}}{{template "output" .}}${printMark}{{end}}{{end}}`;
  const wrapper = { apiVersion: 'v1', kind: 'Values', metadata: { name: 'values' }, [key]: { values } };
  const { stdout, stderr } = await runKubectl(
    [
      'annotate',
      `--kubeconfig=${devNull}`,
      '--local',
      '--filename=-',
      'unused=',
      `--allow-missing-template-keys=${allowsMissing}`,
      `--output=go-template=${prelude}${source}`,
    ],
    // `base64decode` can give any bytes.
    { neededBy: '-o go-template', input: stringifyJson(wrapper), encoding: 'latin1' },
  );
  const texts = stdout.split(mark).slice(1, -1);
  if (stdout.startsWith(mark) && texts.length === values.length)
    return texts.map((text) => Buffer.from(text, 'latin1'));

  const message = Buffer.from(stderr, 'latin1').toString().trim();
  const [, line, why] =
    /.*template: output:(\d+):(?:\d+:)? (?:executing "output" )?(.*)/s.exec(message) ?? [];
  if (why) refuse(`Go template, line ${line}: ${why}`);
  throw new FedError('BadConfig', `kubectl did not run the Go template: ${message || 'it gave no reason'}`);
}
