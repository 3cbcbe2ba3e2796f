import { formatAge } from '../../../shared/base/duration.ts';
import { escapeText } from '../../../shared/base/escape-text.ts';
import { formatMoment } from '../../../shared/base/moment.ts';
import { paint, type Screen, screenOf, wrap } from '../../cli/screen.ts';
import type { Description, Unread } from './description.ts';

/** The lines in which kubectl says that there are none, whether or not it could read them. */
const emptyLines: [resource: RegExp, line: RegExp][] = [
  [/^events$/, /^(Events: +)<none>$/gm],
  [/^replicasets\./, /^((?:OldReplicaSets|NewReplicaSet): +)<none>$/gm],
  [/^endpoint/, /^(Endpoints: +)(?:<none>)?$/gm],
];

const placeholders: Record<Unread['reason'], string> = {
  Forbidden: '<forbidden>',
  NotRemembered: '<not remembered>',
  OnlyWarnings: '<no Warning events; the others are not remembered>',
};

/** kubectl's text, with no claim that there is none of what it could not read. It is not escaped. */
export function correctedText({ text, unread }: Description): string {
  let corrected = text;
  for (const { resource, reason } of unread) {
    const [, line] = emptyLines.find(([pattern]) => pattern.test(resource)) ?? [];
    if (line) corrected = corrected.replaceAll(line, `$1${placeholders[reason]}`);
  }
  return corrected;
}

export function describeUnread(unread: Unread[]): string[] {
  const of = (wanted: Unread['reason']): string =>
    unread.flatMap(({ resource, reason }) => (reason === wanted ? resource : [])).join(', ');
  return [
    of('OnlyWarnings') && 'only Warning events are remembered, so the others are left out',
    of('NotRemembered') && `not remembered, and so left out: ${of('NotRemembered')}`,
    of('Forbidden') && `forbidden, and so left out: ${of('Forbidden')}`,
  ].filter(Boolean);
}

/** One cluster's part of the output. The banner is in it, so that it stays with the text in a pager or a ticket. */
export function renderDescription(description: Description, screen: Screen = screenOf()): string {
  const { name, state, reason, asOf, at, ageSeconds = 0 } = description.coverage;
  const age = formatAge(ageSeconds * 1000);
  const banner = [
    ...(at
      ? [`PAST: objects and events at ${formatMoment(Date.parse(at))}; the ages below count until now`]
      : []),
    ...(state === 'stale' && reason !== 'Past'
      ? [`STALE (${reason}): last-known objects and events, ${age} old, as of ${asOf}`]
      : []),
    ...describeUnread(description.unread),
  ];
  const lines = [
    paint(escapeText(`=== ${name} ===`), 'heading', screen),
    ...banner
      .flatMap((line) => wrap(escapeText(line), screen.width - 2))
      .map((line) => paint(`! ${line}`, 'warning', screen)),
    // A tab only moves forward, and the values of a ConfigMap often have some.
    ...correctedText(description)
      .trimEnd()
      .split('\n')
      .map((line) => line.split('\t').map(escapeText).join('\t')),
  ];
  return `${lines.join('\n')}\n`;
}
