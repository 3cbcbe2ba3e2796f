import { connect } from 'node:net';
import type { Duplex } from 'node:stream';
import type { OnStream } from './accept-spdy.ts';
import type { Sandbox } from './sandbox.ts';

/** Runs the command in `cwd` once the client has opened each stream that it asked for. There is no terminal. */
export function serveExec(sandbox: Sandbox, cwd: string, query: URLSearchParams, socket: Duplex): OnStream {
  const streams: Record<string, Duplex> = {};
  const wanted = 1 + ['input', 'output', 'error', 'tty'].filter((name) => query.get(name) === '1').length;
  return (stream, headers) => {
    streams[headers.streamtype!] = stream;
    if (Object.keys(streams).length < wanted) return;

    const { stdin, stdout, stderr, error } = streams;
    const [command, ...args] = query.getAll('command');
    const stdio = [stdin, stdout, stderr].map((each) => (each ? 'pipe' : 'ignore'));
    const child = sandbox.spawn(command!, args, { cwd, stdio });
    // A command may end without reading its input.
    stdin?.pipe(child.stdin!).on('error', () => stdin.resume());
    if (stdout) child.stdout!.pipe(stdout);
    if (stderr) child.stderr!.pipe(stderr);
    socket.on('close', () => child.kill('SIGKILL'));

    let failure: object | undefined;
    child.on('error', ({ message }) => (failure = { status: 'Failure', message }));
    child.on('close', (code) => {
      const outputs = [stdout, stderr].map(
        (each) => new Promise((done) => (each ? each.end(done) : done(0))),
      );
      const status = JSON.stringify(failure ?? exitStatus(code ?? 137));
      void Promise.all(outputs).then(() => error!.end(status, () => socket.end()));
    });
  };
}

function exitStatus(code: number): object {
  if (code === 0) return { status: 'Success' };
  const details = { causes: [{ reason: 'ExitCode', message: String(code) }] };
  return { status: 'Failure', reason: 'NonZeroExitCode', message: `exit code ${code}`, details };
}

/** Joins each forwarded connection to the loopback port that `ports` gives for the pod's, and to no other. */
export function servePortForward(ports: Record<number, number>): OnStream {
  const errorStreams = new Map<string, Duplex>();
  return (stream, { streamtype, requestid, port }) => {
    if (streamtype === 'error') return void errorStreams.set(requestid!, stream);
    const finish = (problem?: string) => {
      stream.end();
      errorStreams.get(requestid!)?.end(problem);
      errorStreams.delete(requestid!);
    };
    const target = ports[Number(port)];
    if (!target) return finish(`nothing listens on port ${port} of the pod`);
    const socket = connect({ host: '127.0.0.1', port: target, allowHalfOpen: true });
    stream.pipe(socket).pipe(stream);
    socket.on('end', () => finish()).on('error', ({ message }) => finish(message));
    stream.on('close', () => socket.end());
  };
}
