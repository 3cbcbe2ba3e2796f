import { nearest } from '../../cli/nearest.ts';

const words = (text: string): string[] => text.trim().split(/\s+/);

const containerReasons = words(`
  Completed Error CrashLoopBackOff ImagePullBackOff ErrImagePull OOMKilled ContainerCreating PodInitializing
  CreateContainerConfigError CreateContainerError RunContainerError StartError ContainerCannotRun
  ContainerStatusUnknown InvalidImageName ImageInspectError ErrImageNeverPull RegistryUnavailable
  SignatureValidationFailed PreCreateHookError PreStartHookError PostStartHookError DeadlineExceeded Unknown
`);
const podReasons = words(`
  Running Pending Succeeded Failed Terminating Evicted NotReady SchedulingGated NodeLost NodeAffinity NodeShutdown
  NodePorts Shutdown Terminated Preempting UnexpectedAdmissionError TopologyAffinityError SysctlForbidden AppArmor
  OutOfcpu OutOfmemory OutOfpods OutOfephemeral-storage
`);
const nodeStates = words('Ready NotReady Unknown');

/** The values of the built-in kinds' columns, by resource and header. The usual ones come first. */
export const knownValues: Record<string, string[] | undefined> = {
  'pods STATUS': [...podReasons, ...containerReasons, ...containerReasons.map((reason) => `Init:${reason}`)],
  'nodes STATUS': [...nodeStates, ...nodeStates.map((state) => `${state},SchedulingDisabled`)],
  'namespaces STATUS': words('Active Terminating'),
  'persistentvolumeclaims STATUS': words('Bound Pending Lost Terminating'),
  'persistentvolumes STATUS': words('Available Bound Released Failed Pending Terminating'),
  'persistentvolumes RECLAIM POLICY': words('Retain Delete Recycle'),
  'services TYPE': words('ClusterIP NodePort LoadBalancer ExternalName'),
  'events TYPE': words('Normal Warning'),
  'events.events.k8s.io TYPE': words('Normal Warning'),
  'jobs.batch STATUS': words(
    'Running Complete Failed Suspended Terminating FailureTarget SuccessCriteriaMet',
  ),
  'cronjobs.batch SUSPEND': words('True False'),
};

/** All the values of the fields that field selectors most often name, by resource and field. */
export const knownFieldValues: Record<string, string[] | undefined> = {
  'pods status.phase': words('Pending Running Succeeded Failed Unknown'),
  'pods spec.restartPolicy': words('Always OnFailure Never'),
  'pods spec.hostNetwork': words('true false'),
  'nodes spec.unschedulable': words('true false'),
  'namespaces status.phase': words('Active Terminating'),
  'services spec.type': knownValues['services TYPE'],
  'events type': knownValues['events TYPE'],
  'events.events.k8s.io type': knownValues['events TYPE'],
};

/** A pod's STATUS that holds a number, or the name of a resource. */
export const numberedStatus = /^(init:\d+\/\d+|(init:)?(exitcode|signal):\d+|outof.+\/.+)$/i;

/** Phases that a pod's STATUS seldom shows, with what it shows for them. */
export const shownForPhase = new Map([
  ['succeeded', ['Completed']],
  [
    'failed',
    words('Error Evicted OOMKilled DeadlineExceeded ContainerStatusUnknown ContainerCannotRun StartError'),
  ],
]);

/** What events and custom resources often print as a state. A value one letter away from these is a typo. */
export const commonStates = [
  ...new Set(Object.values(knownValues).flatMap((values) => values ?? [])),
  ...words(`
    Healthy Unhealthy Degraded Progressing Missing Synced OutOfSync Paused Provisioning Provisioned Deleting Deleted
    Approved Denied Issued BackOff FailedScheduling FailedMount FailedCreate Killing Pulling Pulled Scheduled Started
    Created Creating Stopped
  `),
];

/**
 * Whether one letter is added, dropped, changed or swapped within a word of four letters or more, ignoring case. Names
 * that differ in a digit, a short suffix or a last letter, such as `node-a` and `node-b`, are siblings, not typos.
 */
export function isTypo(typedText: string, realText: string): boolean {
  const [typed, real] = [typedText.toLowerCase(), realText.toLowerCase()];
  if (Math.abs(typed.length - real.length) > 1 || typed === real) return false;
  let start = 0;
  while (typed[start] === real[start]) start++;
  let end = 0;
  while (end < Math.min(typed.length, real.length) - start && typed.at(-1 - end) === real.at(-1 - end)) end++;
  const [a, b] = [typed.slice(start, typed.length - end), real.slice(start, real.length - end)];
  const isSwap = a.length === 2 && b === `${a[1]}${a[0]}`;
  if (!/^[a-z]+$/.test(a + b) || (!isSwap && Math.max(a.length, b.length) > 1)) return false;
  const before = real.slice(Math.max(0, start - 4), start).replace(/.*[^a-z]/s, '');
  const after = real.slice(real.length - end).replace(/[^a-z].*/s, '');
  if (a.length === 1 && b.length === 1 && after === '') return false;
  return before.length + b.length + after.length >= 4;
}

export function isSameText(a: string, b: string): boolean {
  return a.toLowerCase() === b.toLowerCase();
}

export function suggestValue(typed: string, values: string[]): string {
  const meant = nearest(typed, values);
  if (meant) return `did you mean ${meant}?`;
  return `${values.length > 8 ? 'some are' : 'they are'} ${values.slice(0, 8).join(', ')}`;
}
