/**
 * What a command prints and returns. It cannot choose an exit code: `output/conclusion.ts` derives that from the
 * outcome, so no command can exit 0 while it knows of a cluster that it did not cover.
 */
import { FedError } from '../../shared/base/errors.ts';
import { escapeText } from '../../shared/base/escape-text.ts';
import type { ClusterCoverage } from '../../shared/fleet/coverage.ts';
import { paint, type Screen, screenOf, type Tone, wrap } from './screen.ts';

export interface Outcome {
  /** `none` is only for a command that neither reads nor changes the fleet's clusters. */
  coverage: Covered | 'none';
  findings?: Finding[];
}

export interface Covered {
  clusters: ClusterState[];
  /** How many selected clusters were left out for lack of rights. */
  hidden: number;
  /** `read` is for objects in the clusters, `see` for the clusters, `place` for a Placement's copies, `join` for agents. */
  action: 'read' | 'see' | 'place' | 'join';
  /** The closing line if some cluster is stale or missing, in place of the one about a partial answer. */
  summary?: string;
  /** The command or flag that lists every cluster with its message. If it is set, long lists of names are cut. */
  details?: string;
  /** The next step for a user from whom every cluster is hidden, if a plain grant is not it. */
  howToAllow?: string;
  /** The answer needs the hub's history, though it is not about one past moment. */
  isOfHistory?: boolean;
  /** The findings decide even if no cluster answered, as for a wait that an outage has outlasted. */
  mayAllBeMissing?: boolean;
}

export type ClusterState = Omit<ClusterCoverage, 'items' | 'reason'> & { reason?: string };

/**
 * What a command found out. `info`, `note` and `warning` change no exit code. `proven`, `unproven` and `false`
 * are the results of a check, and `error` means that there is no usable answer.
 */
export interface Finding {
  kind: 'info' | 'note' | 'warning' | 'proven' | 'unproven' | 'false' | 'error';
  /** Absent if the command has already printed it. */
  message?: string;
}

/** Text in pieces, as strings or UTF-8 bytes. Each piece is written before the next is asked for. */
export type Output = Iterable<string | Buffer> | AsyncIterable<string | Buffer>;

/**
 * Writes data to stdout as it is, at the reader's pace. If the reader leaves, as `head` does, it stops and
 * returns false, so that the command still reports its coverage and its exit code.
 */
export async function print(data: string | Output): Promise<boolean> {
  for await (const chunk of typeof data === 'string' ? [data] : data) {
    const error = await new Promise<NodeJS.ErrnoException | null | undefined>((resolve) => {
      process.stdout.write(chunk, resolve);
    });
    if (error?.code === 'EPIPE') return false;
    if (error) throw new FedError('BadConfig', `cannot write the output: ${error.message}`, { cause: error });
  }
  return true;
}

export async function printLine(line: string): Promise<void> {
  await print(formatLine(line, screenOf()));
}

/** Writes one escaped line to stderr, the place for coverage, progress and errors. */
export function report(line: string): void {
  process.stderr.write(formatLine(line, screenOf(process.stderr)));
}

const levels: Record<string, Tone> = { 'error:': 'bad', 'warning:': 'warning' };

/** On a terminal, a message's level has a colour and its further lines are indented. A watch may put a time first. */
export function formatLine(line: string, screen: Screen): string {
  const text = escapeText(line);
  // A command on a line of its own is there to be copied.
  const isWhole = text.length <= screen.width || /^ *kubectl /.test(text);
  const wrapped = isWhole ? text : wrap(text, screen.width - 2).join('\n  ');
  return `${wrapped.replace(/(?<=^|^\S+Z )(error|warning):/, (level) => paint(level, levels[level], screen))}\n`;
}
