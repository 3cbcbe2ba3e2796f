import { hasCode, ignoring } from '../../../shared/base/errors.ts';
import { bytesOf, sampleLines } from './node-log.ts';
import type { LogSource } from './plan.ts';
import { LogPrinter } from './printer.ts';
import type { LogContext, LogQuery, LogResult } from './request.ts';

const maxResumes = 5;

/** A node refuses when it has no previous log. */
const ignoreRefusal = ignoring('BadRequest', 'NotFound', 'UnexpectedAnswer');

const gaps = {
  lost: 'may have a gap here: its node no longer has the last line that was read',
  skipped: 'may have a gap here: it restarted more than once while it was not being read',
  unnoticed: 'may have a gap further up: it restarted, and its lines do not show where',
};

/**
 * Prints one container's log across cuts and restarts. Each line is printed once, and wherever that cannot be
 * known, a warning says so and the result is not `whole`. `listed` is always the log as the last list showed it.
 */
export class LogReader {
  readonly #context: LogContext;
  readonly #source: LogSource;
  readonly #printer: LogPrinter;
  /** The run of the container that is being printed. It is unknown after a gap. */
  #run: Pick<LogSource, 'podUid' | 'restarts'> | undefined;
  /** The node ended the last stream, so the container may have exited. */
  #isStreamEnded = false;
  /** The value of `printed` when the run was proven to be printed to its very end. */
  #printedAtExit: number | undefined;

  constructor(context: LogContext, source: LogSource) {
    this.#context = context;
    this.#source = source;
    this.#printer = new LogPrinter(context, source);
    this.#run = source;
  }

  get printed(): number {
    return this.#printer.printed;
  }

  /** Prints the log up to its present end, or throws. */
  async readToEnd(): Promise<void> {
    const printer = this.#printer;
    const { previous } = this.#context.range;
    await this.#resuming(async () => {
      if (!printer.cursor.hasPosition) return await printer.printRange(this.#range());
      if (await printer.printRest(previous)) return;
      if (previous) await this.#losePosition();
      else await this.#changeRun(this.#source);
      await printer.printRest(previous);
    });
  }

  /** Prints what is new until the stream stops. Returns whether the node ended it, as when the container exits. */
  async follow(listed: LogSource, onAlive: () => void): Promise<boolean> {
    await this.#catchUp(listed);
    if (this.#isStreamEnded && this.#printedAtExit !== this.printed && (await this.#hasExited())) {
      await this.#printer.flush();
      this.#printedAtExit = this.printed;
    }
    this.#isStreamEnded = false;
    this.#isStreamEnded = await this.#printer.stream(onAlive);
    return this.#isStreamEnded;
  }

  async finish(listed: LogSource): Promise<void> {
    await this.#resuming(() => this.#catchUp(listed));
    await this.readToEnd();
  }

  isBehind({ restarts }: LogSource): boolean {
    return restarts > (this.#run?.restarts ?? restarts);
  }

  /** Prints a last line that has no newline. `hasReachedEnd` says that nothing more was there to read. */
  async close(hasReachedEnd: boolean): Promise<LogResult> {
    await this.#printer.flush();
    if (hasReachedEnd) return this.#printer.gaps > 0 ? 'part' : 'whole';
    return this.printed > 0 ? 'part' : 'none';
  }

  async #begin(listed: LogSource): Promise<void> {
    const printer = this.#printer;
    this.#run = listed;
    if (this.#elapsedSeconds() === 0) return await printer.beginAt(this.#range());

    // A log that is reached late gives its tail, or all its lines since the start if those are more.
    const sinceStart = (): LogQuery => ({ sinceSeconds: this.#elapsedSeconds() + 1 });
    if (listed.restarts > 0 && (await this.#printPrevious(sinceStart()))) {
      if (listed.restarts > 1) printer.warn(gaps.skipped);
      await this.#leavePrevious(true);
      this.#run = listed;
      return;
    }
    const { tail } = this.#context.range;
    const hasGrown =
      tail !== undefined && (await printer.scan({ ...sinceStart(), tailLines: tail + 1 })).count > tail;
    await printer.beginAt(hasGrown ? sinceStart() : this.#range());
  }

  /** Prints what was written while no stream was open, in this run of the container and the one before. */
  async #catchUp(listed: LogSource): Promise<void> {
    const printer = this.#printer;
    const { cursor, node } = printer;
    if (!cursor.hasPosition) return await this.#begin(listed);
    const run = (this.#run ??= listed);
    const isReplaced = listed.podUid !== run.podUid;
    const restarts = isReplaced ? 0 : listed.restarts - run.restarts;

    // Without lines or stamps one run can look like the next, and only the pod's status tells them apart.
    if (restarts > 0 && (cursor.isBlank || !node.isStamped) && (await this.#finishPrevious())) {
      if (restarts > 1) printer.warn(gaps.skipped);
      this.#run = listed;
      return;
    }
    const isFound =
      cursor.isBlank ||
      (await printer.rejoin(false)) ||
      (await this.#resuming(() => printer.printRest(false)));
    if (!isFound) return await this.#changeRun(listed);
    if (!isReplaced && restarts <= 0) return;

    // The status shows a run that the lines did not. That is harmless only if the run printed nothing.
    const previous = await printer.scan({ previous: true, tailLines: 1 }).catch(ignoreRefusal);
    if (restarts !== 1 || !previous?.isBlank) printer.warn(gaps.unnoticed);
    this.#run = listed;
  }

  /** While a container waits to start again, its previous log and its present one are the same. */
  async #hasExited(): Promise<boolean> {
    const { node, cursor } = this.#printer;
    const line = cursor.open ?? cursor.last;
    if (!line || !node.isStamped) return false;
    const end = await node.sample({ previous: true, tailLines: sampleLines }).catch(ignoreRefusal);
    return bytesOf(end?.at(-1)) === bytesOf(line);
  }

  /** The cursor's position is not in the present log. After one restart it is in the previous one. */
  async #changeRun(listed: LogSource): Promise<void> {
    const { cursor, node } = this.#printer;
    const run = this.#run ?? listed;
    if (await this.#finishPrevious()) return;
    const isUnmoved = cursor === this.#printer.cursor;
    if (isUnmoved && this.#printedAtExit === this.printed) {
      // The next run has exited too. If there were more, the pod's status will show it.
      await this.#nextRun();
      if (await this.#printPrevious({})) await this.#leavePrevious(true);
      return;
    }
    // After a rotation the previous run is an old one. After several restarts, none of it has been printed.
    const end = await node.lastLine({ previous: true }).catch(ignoreRefusal);
    const timeOf = (stamp = ''): number => Date.parse(stamp.trimEnd());
    const isNewer = node.isStamped && timeOf(end?.stamp) > timeOf(cursor.last?.stamp);
    const hasRestarted = listed.podUid !== run.podUid || listed.restarts > run.restarts;
    const isUnread = isUnmoved && (isNewer || hasRestarted);
    await this.#losePosition();
    if (isUnread && (await this.#printPrevious({}))) await this.#leavePrevious(true);
  }

  async #losePosition(): Promise<void> {
    await this.#printer.startOver();
    this.#printer.warn(gaps.lost);
    this.#run = undefined;
    this.#printedAtExit = undefined;
  }

  /** If the cursor's position is in the previous run, this prints the rest of that run and leaves it. */
  async #finishPrevious(): Promise<boolean> {
    if (!(await this.#resuming(() => this.#printer.printRest(true)).catch(ignoreRefusal))) return false;
    // Without stamps, a new run that prints the same lines would pass for this one.
    await this.#leavePrevious(this.#printer.node.isStamped);
    return true;
  }

  /** Prints from a run of which nothing has been printed. Returns whether it had any such lines. */
  async #printPrevious(query: LogQuery): Promise<boolean> {
    const printer = this.#printer;
    const { cursor } = printer;
    const isWhole = await printer.printRange({ ...query, previous: true }).then(() => true, ignoreRefusal);
    const hasLines = printer.cursor !== cursor;
    if (hasLines && !isWhole) printer.warn(gaps.lost);
    return hasLines;
  }

  /** `mayBePresent` is for a run that can be the present one too, as it is until the container starts again. */
  async #leavePrevious(mayBePresent: boolean): Promise<void> {
    const printer = this.#printer;
    if (mayBePresent && !printer.cursor.isBlank && (await printer.rejoin(false))) return;
    await this.#nextRun();
  }

  async #nextRun(): Promise<void> {
    await this.#printer.startOver();
    this.#run &&= { ...this.#run, restarts: this.#run.restarts + 1 };
    this.#printedAtExit = undefined;
    this.#context.report(`note: ${this.#source.label} restarted`);
  }

  /** Tries again after a cut or a node's error, once in any case and then for as long as that brings lines. */
  async #resuming<T>(attempt: () => Promise<T>): Promise<T> {
    for (let resumes = 0; ; resumes++) {
      const before = this.printed;
      try {
        return await attempt();
      } catch (error) {
        const isFirstFault = resumes === 0 && hasCode(error, 'ConnectionLost', 'UnexpectedAnswer');
        if (!(isFirstFault || this.printed > before) || resumes === maxResumes) throw error;
      }
    }
  }

  #range(): LogQuery {
    const { tail, sinceMs, sinceTime, previous } = this.#context.range;
    const sinceSeconds = sinceMs && Math.ceil(sinceMs / 1000) + this.#elapsedSeconds();
    return { previous, sinceTime, sinceSeconds, tailLines: tail };
  }

  #elapsedSeconds(): number {
    return Math.floor((this.#context.clock.now() - this.#context.startedAt) / 1000);
  }
}
