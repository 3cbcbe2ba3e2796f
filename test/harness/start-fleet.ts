import { pluginPath } from '../../shared/api/endpoints.ts';
import type { HealthState, LiveStatus } from '../../shared/api/member-cluster.ts';
import { createMember, type Member, type MemberOptions } from './create-member.ts';
import { linkProduct } from './link-product.ts';
import { outputOf, type RunOptions } from './sandbox.ts';
import { type Cluster, type ClusterOptions, groupOf, type User } from './start-cluster.ts';
import { type HubOptions, startHub } from './start-hub.ts';
import { type Lab, startLab } from './start-lab.ts';
import { waitFor } from './wait-for.ts';
import { writeKubeconfig } from './write-kubeconfig.ts';

export interface FleetOptions {
  members: (string | MemberOptions)[];
  controlPlane?: Pick<ClusterOptions, 'controllers' | 'apiServerFlags'>;
  hub?: HubOptions;
  /** The paths of executables to use in place of those in dist/, by name. */
  installed?: Record<string, string>;
}

export type Fleet = Awaited<ReturnType<typeof assemble>>;

export interface CommandOptions extends RunOptions {
  user?: User;
}

/**
 * A control plane with a hub, and members that are joined and Ready. It is set up with the product's public
 * commands alone, from dist/, and every hop between its parts is a relay.
 */
export async function startFleet(options: FleetOptions): Promise<Fleet> {
  const lab = await startLab();
  try {
    return await assemble(lab, options);
  } catch (error) {
    await lab.stop();
    throw error;
  }
}

const optionsOf = (member: string | MemberOptions) =>
  typeof member === 'string' ? { name: member } : member;

async function assemble(lab: Lab, options: FleetOptions) {
  const { sandbox, binaries } = lab;
  linkProduct(sandbox, options.installed);
  const wanted = options.members.map(optionsOf);
  const [{ controlPlane, hub }, firstClusters] = await Promise.all([
    lab
      .startCluster({ ...options.controlPlane, name: 'control-plane', aggregation: true })
      .then(async (cluster) => ({ controlPlane: cluster, hub: await startHub(lab, cluster, options.hub) })),
    Promise.all(wanted.map((member) => lab.startCluster(member))),
  ]);

  const clusters = [controlPlane, ...firstClusters];
  const members = new Map<string, Member>();
  const writeKubeconfigs = () => {
    const write = (user: User) => {
      const contexts = clusters.map((cluster) => cluster.contextOf(user));
      return [user, writeKubeconfig(sandbox, `${user}.kubeconfig`, contexts)];
    };
    return Object.fromEntries((Object.keys(groupOf) as User[]).map(write)) as Record<User, string>;
  };
  const kubeconfigs = writeKubeconfigs();

  const envOf = ({ user = 'admin', env }: CommandOptions) => ({ KUBECONFIG: kubeconfigs[user], ...env });
  const kubectl = (args: string[], command: CommandOptions = {}) =>
    sandbox.run(binaries.kubectl, args, { stdin: command.stdin, env: envOf(command) });
  const spawnKubectl = (args: string[], command: CommandOptions = {}) =>
    sandbox.spawn(binaries.kubectl, args, { env: envOf(command) });
  const fed = (args: string[], command?: CommandOptions) => kubectl(['fed', ...args], command);

  /** The hub's live verdict, or undefined for a cluster that it does not know. */
  async function clusterState(name: string): Promise<LiveStatus | undefined> {
    // Not through the plugin, whose start would take the processor from the fleet many times a second.
    const { items } = await controlPlane.api.get(`${pluginPath}/clusters`);
    return items.find((item: { metadata: { name: string } }) => item.metadata.name === name)?.status;
  }

  async function waitForState(
    name: string,
    state: HealthState,
    wait: { reason?: string; timeoutMs?: number } = {},
  ) {
    const { reason, timeoutMs } = wait;
    const status = await waitFor(() => clusterState(name), {
      what: `${name} to be ${state}${reason ? ` (${reason})` : ''}`,
      until: (seen) => seen?.state === state && (!reason || seen.reason === reason),
      timeoutMs,
      signal: sandbox.signal,
    }).catch((error: Error) => {
      sandbox.signal.throwIfAborted();
      const logs = [hub, ...(members.get(name)?.agents ?? [])].map((daemon) => daemon.tail(8));
      throw new Error([error.message, ...logs].join('\n\n'));
    });
    return status!;
  }

  async function adopt(cluster: Cluster, memberOptions: MemberOptions): Promise<Member> {
    if (!clusters.includes(cluster)) clusters.push(cluster);
    writeKubeconfigs();
    const member = await createMember({ lab, hub, fed }, cluster, memberOptions);
    members.set(memberOptions.name, member);
    return member;
  }

  async function connect(member: Member): Promise<Member> {
    outputOf(await member.join(), `kubectl fed join ${member.name}`);
    await member.startAgent();
    await waitForState(member.name, 'Ready');
    return member;
  }

  /** Starts one more cluster, and leaves `join` and `startAgent` to the caller. */
  const addCluster = async (member: string | MemberOptions) =>
    adopt(await lab.startCluster(optionsOf(member)), optionsOf(member));

  await Promise.all(
    firstClusters.map(async (cluster, index) => connect(await adopt(cluster, wanted[index]!))),
  );

  return {
    ...lab,
    controlPlane,
    hub,
    members,
    /** The admin's, with the contexts `control-plane` (current) and one per cluster. */
    kubeconfig: kubeconfigs.admin,
    kubeconfigs,
    kubectl,
    /** Runs `kubectl fed …` to its end. */
    fed,
    clusterState,
    waitForState,
    addCluster,

    /** These two return the process, for a test that reads slowly or interrupts it. */
    spawnKubectl,
    spawnFed: (args: string[], command?: CommandOptions) => spawnKubectl(['fed', ...args], command),

    /** Starts one more cluster, joins it and waits until it is Ready. */
    addMember: async (member: string | MemberOptions) => connect(await addCluster(member)),

    member(name: string): Member {
      const member = members.get(name);
      if (!member) throw new Error(`no cluster ${name}; there are ${[...members.keys()].sort().join(', ')}`);
      return member;
    },

    /** Ends the faults on every relay and interceptor. Stopped processes stay stopped. */
    async heal(): Promise<void> {
      await Promise.all([...Object.values(hub.relays), ...members.values()].map((part) => part.heal()));
    },
  };
}
