#!/usr/bin/env node
import { hostname } from 'node:os';
import yargs from 'yargs';
import { hideBin } from 'yargs/helpers';
import { FedError, hasCode } from '../shared/base/errors.ts';
import { lingerMs } from '../shared/base/listen.ts';
import { version } from '../shared/base/version.ts';

const stop = new AbortController();
for (const name of ['SIGINT', 'SIGTERM']) {
  process.once(name, () => stop.abort(new FedError('Cancelled', 'the process is stopping')));
}

const optional = (describe: string) => ({ type: 'string', requiresArg: true, describe }) as const;
const hostName = { type: 'string', default: hostname(), defaultDescription: 'the host name' } as const;
const kubeconfig = optional("Log in with this file, not as the pod's ServiceAccount");
const metricsListen = optional('Address for /metrics, /healthz and /readyz; none by default');

try {
  await yargs(hideBin(process.argv))
    .scriptName('fed-agent')
    .parserConfiguration({ 'duplicate-arguments-array': false })
    .command(
      'hub',
      'Run the hub, on the control plane',
      {
        kubeconfig,
        'api-listen': {
          type: 'string',
          default: ':10250',
          describe: "Address for the control plane's API server",
        },
        'agent-listen': { type: 'string', default: ':8443', describe: 'Address for the agents' },
        'peer-listen': {
          ...optional('Address for the other replicas'),
          defaultDescription: "a free port on the API's host",
        },
        'metrics-listen': metricsListen,
        'shutdown-delay': {
          ...optional(
            'How long to go on accepting after SIGTERM, while load balancers withdraw this replica',
          ),
          // The Deployment sets the variable, since a rollback to an image that lacks the flag must still start.
          default: process.env.FED_SHUTDOWN_DELAY || '0s',
          defaultDescription: '$FED_SHUTDOWN_DELAY, or 0s',
        },
        remember: optional("The resources to keep last-known data of, in place of init's"),
        'cache-size': optional("The memory for that data, in place of init's"),
        'data-dir': {
          ...optional('The directory for stored data, which no other replica may use'),
          default: process.env.FED_DATA_DIR,
          defaultDescription: '$FED_DATA_DIR, or a temporary one',
        },
        history: optional("How long to keep the history of that data, in place of init's"),
        'store-size': {
          ...optional('The room for stored data'),
          default: process.env.FED_STORE_SIZE,
          defaultDescription: "$FED_STORE_SIZE, or init's",
        },
        store: optional("s3://BUCKET/PREFIX or directory, in place of init's"),
        'store-endpoint': optional("The URL of an S3-compatible service, in place of init's"),
        'store-region': optional("The bucket's region, in place of init's"),
        'store-secret': optional("The Secret with the bucket's credentials, in place of init's"),
        name: { ...hostName, describe: "This replica's name, which no other may have" },
      },
      async (flags) => {
        const { runHub } = await import('./hub/main.ts');
        // The timers that wait for its agents would keep a hub that has stopped running for a detection time.
        await runHub(flags, stop.signal).finally(() => setTimeout(() => process.exit(), lingerMs).unref());
      },
    )
    .command(
      'member',
      'Run the agent, in a member cluster',
      {
        kubeconfig,
        'node-name': { ...hostName, describe: 'The node that it runs on' },
        'metrics-listen': metricsListen,
      },
      async (flags) => (await import('./member/main.ts')).runMember(flags, stop.signal),
    )
    .command(
      'diagnose',
      "Test this member's ways to the hub and to its API server",
      { kubeconfig, output: { alias: 'o', choices: ['json'] as const, describe: 'The output format' } },
      async (flags) => {
        const { runDiagnose } = await import('./member/diagnose/command.ts');
        process.exitCode = await runDiagnose(flags, stop.signal);
      },
    )
    .demandCommand(1, 'name a command: hub, member or diagnose')
    .strict()
    .version(version)
    .fail((message: string | null, error) => {
      throw message ? new FedError('Usage', `${message}; see fed-agent --help`) : error;
    })
    .parseAsync();
} catch (error) {
  if (!stop.signal.aborted) {
    process.stderr.write(`error: ${FedError.from(error).message}\n`);
    process.exitCode = hasCode(error, 'Usage') ? 2 : 1;
    stop.abort();
  }
}
