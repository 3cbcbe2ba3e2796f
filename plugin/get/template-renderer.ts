import { escapeText } from '../../shared/escape-text.ts';
import type { Answer } from '../../shared/fleet/collect-answer.ts';
import type { FleetQuery } from '../../shared/fleet/query.ts';
import { compileTemplate } from '../jsonpath/template.ts';
import { listFields } from '../print/list-syntax.ts';
import { coverageOf } from './coverage-of.ts';
import type { Order } from './order.ts';
import { readItems } from './read-items.ts';

const readsList = /\{\s*(?:range\s+)?\$?\.?(?:\[['"])?(?:items|coverage)\b/;

/**
 * `-o jsonpath`, over the List that `-o json` prints. With one name kubectl gives the template the object itself,
 * so then it runs on each cluster's object, unless it is written for the List.
 */
export function templateRenderer(
  text: string,
  order?: Order,
  isTerminal = process.stdout.isTTY,
): (answer: Answer, query: Pick<FleetQuery, 'targets'>) => string[] {
  const template = compileTemplate(text);
  const render = (value: unknown): string =>
    // A pipe gets the exact bytes, as scripts take whole files out of ConfigMaps this way.
    isTerminal ? template(value).replaceAll(/[^\n\t]+/g, escapeText) : template(value);
  return (answer, { targets }) => {
    const items = [...readItems(answer, order, (item) => item)];
    if (targets.flatMap(({ names }) => names).length !== 1 || readsList.test(text)) {
      return [render({ apiVersion: 'v1', items, ...listFields, coverage: coverageOf(answer) })];
    }
    const outputs = items.map(render);
    return outputs.map((output) => (outputs.length > 1 && !output.endsWith('\n') ? `${output}\n` : output));
  };
}
