import type { Daemon } from '../harness/daemon.ts';
import type { Relay } from '../harness/relay.ts';
import type { Fleet } from '../harness/start-fleet.ts';

export const faultHelp = `  fleet-fault CLUSTER tunnel|heartbeat|api FAULT    break one of an agent's three routes
      refuse            reset open connections and refuse new ones
      cut               reset open connections, once
      black-hole        swallow every byte
      block-new         refuse new connections and spare the open ones
      throttle BITS     limit to BITS per second
      delay MS          add MS milliseconds each way
      heal              end this route's faults
  fleet-fault CLUSTER agent stop|kill|start
  fleet-fault hub stop|kill|start
  fleet-fault heal                                  end every fault, and start what was stopped`;

/** Carries out one `fleet-fault` command, and returns what to print. Throws for one that it does not understand. */
export async function applyFault(fleet: Fleet, words: string[]): Promise<string> {
  const [target = 'help', ...rest] = words;
  if (['help', '--help', '-h'].includes(target)) return faultHelp;
  if (target === 'heal') {
    refuseExtra(rest);
    await fleet.heal();
    const daemons = [fleet.hub, ...[...fleet.members.values()].map((member) => member.agent)];
    await Promise.all(daemons.map((daemon) => control(daemon, ['start'])));
  } else if (target === 'hub') {
    await control(fleet.hub, rest);
  } else {
    const { agent, relays } = fleet.member(target);
    const [name, ...fault] = rest;
    const part = choose('part', name, { ...relays, agent });
    await ('relays' in part ? control(part, fault) : disturb(part, fault));
  }
  return `done: ${words.join(' ')}`;
}

async function control(daemon: Daemon, [action, ...extra]: string[]): Promise<void> {
  refuseExtra(extra);
  await choose<() => unknown>('action', action, {
    stop: () => daemon.stop(),
    kill: () => daemon.stop('SIGKILL'),
    start: () => daemon.pid ?? daemon.start(),
  })();
}

async function disturb(relay: Relay, [fault, ...values]: string[]): Promise<void> {
  const amount = () => {
    if (values.length === 1 && /^[1-9]\d{0,8}$/.test(values[0]!)) return Number(values[0]);
    throw new Error(`${fault} takes one whole number from 1 to 999999999`);
  };
  const apply = choose<() => unknown>('fault', fault, {
    refuse: () => relay.refuse(),
    cut: () => relay.cut(),
    'black-hole': () => relay.blackHole(),
    'block-new': () => relay.blockNew(),
    throttle: () => relay.throttle(amount()),
    delay: () => relay.delay(amount()),
    heal: () => relay.heal(),
  });
  if (fault !== 'throttle' && fault !== 'delay') refuseExtra(values);
  await apply();
}

function choose<T>(what: string, word: string | undefined, choices: Record<string, T>): T {
  if (word !== undefined && Object.hasOwn(choices, word)) return choices[word]!;
  const problem = word === undefined ? `no ${what} given` : `unknown ${what} ${JSON.stringify(word)}`;
  throw new Error(`${problem}; choose from ${Object.keys(choices).join(', ')}`);
}

function refuseExtra([word]: string[]): void {
  if (word !== undefined) throw new Error(`unexpected ${JSON.stringify(word)}; see \`fleet-fault help\``);
}
