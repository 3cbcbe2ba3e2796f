import type { Daemon } from '../harness/daemon.ts';
import type { Relay } from '../harness/relay.ts';
import type { Fleet } from '../harness/start-fleet.ts';
import type { Random } from './random.ts';
import { memberNames, steadyMember } from './start-soak-fleet.ts';

export interface Fault {
  /** What it strikes. Faults of one target never overlap, as the end of one would end both. */
  target: string;
  what: string;
  begin(fleet: Fleet): unknown;
  end(fleet: Fleet): unknown;
}

/** Draws the particulars of one kind of fault. */
export type FaultKind = (random: Random) => Fault;

type RelayFault = (random: Random) => [what: string, strike: (relay: Relay) => void];

const relayFaults = {
  cut: () => ['cut', (relay) => relay.cut()],
  cutAfter: (random) => {
    const bytes = random.between(1, 4000);
    return [`cut after ${bytes} bytes`, (relay) => relay.cutAfter(bytes)];
  },
  refuse: () => ['refused', (relay) => relay.refuse()],
  blackHole: () => ['black-holed', (relay) => relay.blackHole()],
  blackHoleOpen: () => ['open connections black-holed', (relay) => relay.blackHoleOpen()],
  refuseNew: () => ['new connections refused', (relay) => relay.blockNew('refuse')],
  swallowNew: () => ['new connections swallowed', (relay) => relay.blockNew('swallow')],
  throttle: (random) => {
    const kbits = random.pick([8, 32, 256]);
    return [`throttled to ${kbits} kbit/s`, (relay) => relay.throttle(kbits * 1000)];
  },
  delay: (random) => {
    const ms = random.pick([50, 400, 2000]);
    return [`delayed by ${ms} ms`, (relay) => relay.delay(ms)];
  },
} satisfies Record<string, RelayFault>;

function onRelay(
  target: string,
  find: (fleet: Fleet) => Relay,
  [what, strike]: ReturnType<RelayFault>,
): Fault {
  return { target, what, begin: (fleet) => strike(find(fleet)), end: (fleet) => find(fleet).heal() };
}

function onProcess(target: string, find: (fleet: Fleet) => Daemon, signal: NodeJS.Signals): Fault {
  const pauses = signal === 'SIGSTOP';
  return {
    target,
    what: signal,
    async begin(fleet) {
      const daemon = find(fleet);
      if (daemon.pid === undefined) throw new Error(`the ${target} ended by itself\n${daemon.tail()}`);
      if (pauses) daemon.signal(signal);
      else await daemon.stop(signal);
    },
    end: (fleet) => (pauses ? find(fleet).signal('SIGCONT') : find(fleet).start()),
  };
}

const onMemberRoutes = (['tunnel', 'heartbeat', 'api'] as const).flatMap((route) =>
  Object.values(relayFaults).map((draw): FaultKind => (random) => {
    const name = random.pick(memberNames);
    return onRelay(`${name} ${route} route`, (fleet) => fleet.member(name).relays[route], draw(random));
  }),
);

const onAgents = (['SIGKILL', 'SIGKILL', 'SIGTERM', 'SIGSTOP'] as const).map(
  (signal): FaultKind =>
    (random) => {
      const name = random.pick(memberNames.filter((member) => member !== steadyMember));
      return onProcess(`${name} agent`, (fleet) => fleet.member(name).agent, signal);
    },
);

const onSecondReplica = (['SIGKILL', 'SIGTERM', 'SIGSTOP'] as const).map(
  (signal): FaultKind =>
    () =>
      onProcess('second hub replica', (fleet) => fleet.hub.replicas[1]!, signal),
);

const onControlPlane: FaultKind[] = [
  () => onProcess('control plane', (fleet) => fleet.controlPlane.apiServer, 'SIGKILL'),
  ...[relayFaults.refuse, relayFaults.blackHole].map(
    (draw) => () =>
      onRelay('route from hub to control plane', (fleet) => fleet.hub.relays.controlPlane, draw()),
  ),
  ...[relayFaults.cut, relayFaults.blackHoleOpen].map(
    (draw) => () => onRelay('route from control plane to hub', (fleet) => fleet.hub.relays.api, draw()),
  ),
];

export const faultKinds = [...onMemberRoutes, ...onAgents, ...onSecondReplica, ...onControlPlane];
