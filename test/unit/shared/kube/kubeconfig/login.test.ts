import { chmodSync, existsSync, readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { resolveContext } from '../../../../../shared/kube/kubeconfig/context.ts';
import {
  execLogin,
  loginRetryMs,
  runLoginProgram,
} from '../../../../../shared/kube/kubeconfig/exec-login.ts';
import { loadKubeconfig } from '../../../../../shared/kube/kubeconfig/load.ts';
import { toSection } from '../../../../../shared/kube/kubeconfig/section.ts';
import { waitFor } from '../../../../harness/wait-for.ts';
import { base64, startKubeconfigLab } from '../../../support/kubeconfig-lab.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const { sandbox, authority, server, serve, config, save, open, connect, ask, send } =
  await startKubeconfigLab();
const apiVersion = 'client.authentication.k8s.io/v1';
const prints = (status: object) =>
  `printf %s '${JSON.stringify({ apiVersion, kind: 'ExecCredential', status })}'`;
const hangs = 'exec sleep 600';

let programs = 0;
/** A login program beside the kubeconfigs. `runs` lists its process ids. */
function program(script: string) {
  const command = `./login-${++programs}`;
  const file = save(`#!/bin/sh\necho $$ >> "$0.runs"\n${script}\n`, command);
  chmodSync(file, 0o700);
  const runs = () =>
    existsSync(`${file}.runs`) ? (readFileSync(`${file}.runs`, 'utf8').match(/\d+/g) ?? []) : [];
  return { exec: { apiVersion, command, interactiveMode: 'Never' }, file, runs };
}

function isRunning(pid: string | undefined): boolean {
  try {
    return process.kill(Number(pid), 0);
  } catch {
    return false;
  }
}

function timedLogin(script: string) {
  const { exec, runs } = program(script);
  const clock = new ManualClock();
  return {
    clock,
    runs,
    login: execLogin(toSection(exec, sandbox.path('config')), sandbox.env, () => ({}), clock),
  };
}

describe('a login program', () => {
  test('gets its arguments, its environment and the cluster', async () => {
    const { exec, file } = program(
      `printf '%s\\n' "$1" "$TEAM" "$KUBERNETES_EXEC_INFO" > "$0.input"; ${prints({ token: 'made' })}`,
    );
    const user = {
      exec: { ...exec, args: ['a b; $c'], env: [{ name: 'TEAM', value: 7 }], provideClusterInfo: true },
    };
    const extension = { audience: 'x', port: 1, beta: true };
    const seen = await send(
      config(user, { extensions: [{ name: 'client.authentication.k8s.io/exec', extension }] }),
    );
    expect(seen.headers.authorization).toEqual(['Bearer made']);
    const [argument, team, info] = readFileSync(`${file}.input`, 'utf8').split('\n');
    expect([argument, team]).toEqual(['a b; $c', '7']);
    const cluster = { server, 'certificate-authority-data': base64(authority.cert), config: extension };
    expect(JSON.parse(info!)).toEqual({
      kind: 'ExecCredential',
      apiVersion,
      spec: { cluster, interactive: false },
    });
  });

  test.for(['\n', '\r\n'])('may print YAML, with %j between lines', async (eol) => {
    const status = { token: 'made', expirationTimestamp: '2999-01-01T00:00:00Z' };
    const output = stringify({ apiVersion, kind: 'ExecCredential', status }).replaceAll('\n', eol);
    const { exec } = program(`printf %s '${output}'`);
    expect((await send(config({ exec }))).headers.authorization).toEqual(['Bearer made']);
  });

  test('may give a client certificate', async () => {
    const { cert, key } = await authority.issue('bob');
    const { exec } = program(prints({ clientCertificateData: cert, clientKeyData: key }));
    expect((await send(config({ exec }))).clientName).toBe('bob');
  });

  test('runs once for each distinct configuration, and not beside a token', async () => {
    const { exec, runs } = program(prints({ token: 'made' }));
    const users = [
      { exec },
      { exec },
      { exec: { ...exec, args: ['b'] } },
      { token: 't', exec: { ...exec, args: ['c'] } },
    ];
    await Promise.all(users.map((user) => send(config(user))));
    await send(config({ exec }));
    expect(runs()).toHaveLength(2);
  });

  test('runs again when its credential expires', async () => {
    const expirationTimestamp = new Date(Date.now() + 3_600_000).toISOString();
    const { login, clock, runs } = timedLogin(prints({ token: 'made', expirationTimestamp }));
    for (const [minutes, count] of [
      [0, 1],
      [50, 1],
      [11, 2],
    ] as const) {
      await clock.advance(minutes * 60_000);
      await login.identity(undefined);
      expect(runs()).toHaveLength(count);
    }
  });

  test.for([
    ['was rejected', prints({ token: 'revoked' })],
    ['failed', 'exit 1'],
  ])('that %s runs again, but not at once', async ([, script]) => {
    const { login, clock, runs } = timedLogin(script!);
    for (const [ms, count] of [
      [0, 1],
      [1, 1],
      [loginRetryMs, 2],
    ] as const) {
      await clock.advance(ms);
      await Promise.allSettled([login.identity(undefined)]);
      login.rejected?.();
      expect(runs()).toHaveLength(count);
    }
  });

  test('that hangs is ended at its deadline', async () => {
    const { login, clock, runs } = timedLogin(`trap '' TERM; ${hangs}`);
    const identity = login.identity(undefined);
    await waitFor(() => runs().length);
    const advanced = clock.advance(30_000);
    await expect(identity).rejects.toMatchObject({
      code: 'LoginFailed',
      message: expect.stringContaining('in 30s'),
    });
    await advanced;
    await waitFor(() => !isRunning(runs()[0]));
  });

  test('is ended when the last client that waits for it closes', async () => {
    const { exec, runs } = program(hangs);
    const clients = [open(await connect(config({ exec }))), open(await connect(config({ exec })))];
    const answers = Promise.allSettled(clients.map((client) => client.json({ path: '/api' })));
    await waitFor(() => runs().length);
    await clients[0]!.close();
    await send(config());
    expect(isRunning(runs()[0])).toBe(true);
    await clients[1]!.close();
    expect(await answers).toMatchObject([
      { reason: { code: 'Cancelled' } },
      { reason: { code: 'Cancelled' } },
    ]);
    await waitFor(() => !isRunning(runs()[0]));
  });

  test.for([
    [false, 4],
    [true, 1],
  ] as const)(
    'with interactive=%s, %i run at a time, each with a full deadline',
    async ([interactive, width]) => {
      const clock = new ManualClock();
      const sleeper = { command: 'sleep', args: ['600'], env: sandbox.env, interactive };
      const all = Promise.allSettled(
        Array.from({ length: 2 * width }, () => runLoginProgram(sleeper, clock, sandbox.signal)),
      );
      for (let turn = 0; turn < 2; turn++) {
        await send(config());
        expect(clock.pending).toBe(width);
        await clock.advance(interactive ? 120_000 : 30_000);
      }
      expect((await all).map(({ status }) => status)).not.toContain('fulfilled');
    },
  );

  test.for<[RegExp, string, object?]>([
    [
      /no such file.*; brew install login$/,
      '',
      { command: 'not-installed', installHint: 'brew\n  install login\n' },
    ],
    [/ended with status 3/, 'echo SECRET; exit 3', { args: ['SECRET'] }],
    [/did not print JSON/, 'echo SECRET'],
    [/did not print JSON or YAML/, 'echo "token: [SECRET"'],
    [/ExecCredential of .*v1beta1/, prints({ token: 'SECRET' }), { apiVersion: `${apiVersion}beta1` }],
    [/neither a token nor/, prints({ clientKeyData: 'SECRET' })],
    [/not a time/, prints({ token: 'SECRET', expirationTimestamp: 'soon' })],
    [/needs a terminal/, '', { interactiveMode: 'Always' }],
  ])('fails with one line and no secret: %s', async ([message, script, fields]) => {
    const error = await send(config({ exec: { ...program(script).exec, ...fields } })).catch(
      (thrown) => thrown,
    );
    expect(error).toMatchObject({ code: 'LoginFailed', message: expect.stringMatching(message) });
    expect(inspect(error)).not.toContain('SECRET');
  });
});

describe('an OIDC login', async () => {
  const jwt = (exp: number) =>
    [{}, { exp }, {}].map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.');
  const [expired, valid] = [jwt(1), jwt(2 ** 33)];
  const grants: object[] = [];
  const issuer: string = await serve(async (request, response) => {
    if (request.method === 'GET')
      return void response.end(JSON.stringify({ token_endpoint: `${issuer}/token` }));
    const form = Object.fromEntries(new URLSearchParams(await text(request)));
    grants.push({ ...form, authorization: request.headers.authorization });
    if (form.refresh_token === 'once')
      response.end(JSON.stringify({ id_token: valid, refresh_token: 'next' }));
    else response.writeHead(400).end(`bad ${form.refresh_token}`);
  });
  const client = {
    'idp-issuer-url': issuer,
    'idp-certificate-authority': authority.certFile,
    'client-id': 'cli',
    'client-secret': 's',
  };
  const oidc = (tokens: object) =>
    config({ 'auth-provider': { name: 'oidc', config: { ...client, ...tokens } } });

  test('sends a valid token as it is', async () => {
    expect((await send(oidc({ 'id-token': valid }))).headers.authorization).toEqual([`Bearer ${valid}`]);
  });

  test('refreshes an expired token once, and saves the new ones', async () => {
    const before = `# mine\n${stringify(oidc({ 'id-token': expired, 'refresh-token': 'once' }))}`;
    const file = save(before);
    const kubeconfig = await loadKubeconfig(file, {});
    const seen = await Promise.all([1, 2].map(() => ask(resolveContext(kubeconfig, {}).connection)));
    expect(seen.flatMap(({ headers }) => headers.authorization)).toEqual([
      `Bearer ${valid}`,
      `Bearer ${valid}`,
    ]);
    expect(grants).toMatchObject([
      { grant_type: 'refresh_token', authorization: `Basic ${base64('cli:s')}` },
    ]);
    expect(readFileSync(file, 'utf8')).toBe(
      before.replace(expired, `"${valid}"`).replace(': once', ': "next"'),
    );
  });

  test.for([{ 'id-token': expired }, { 'refresh-token': 'SECRET' }, { 'id-token': 'SECRET.SECRET.x' }])(
    'that cannot be renewed says so: %j',
    async (tokens) => {
      const error = await send(oidc(tokens)).catch((thrown) => thrown);
      expect(error).toMatchObject({ code: 'LoginFailed', message: expect.stringContaining('log in again') });
      expect(inspect(error)).not.toContain('SECRET');
    },
  );
});
