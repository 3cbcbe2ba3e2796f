/**
 * Every command, in the order in which help lists them. Every start loads each `command.ts`, so it must stay plain
 * data.
 */
import { type Command, implement } from '../cli/command.ts';
import { changesCommand } from './changes/command.ts';
import { clustersCommand } from './clusters/command.ts';
import { describeCommand } from './describe/command.ts';
import { diagnoseCommand } from './diagnose/command.ts';
import { diffCommand } from './diff/command.ts';
import { eventsCommand } from './events/command.ts';
import { findCommand } from './find/command.ts';
import { getCommand } from './get/command.ts';
import { historyCommand } from './history/command.ts';
import { hubsCommand } from './hubs/command.ts';
import { kubeconfigCommand } from './kubeconfig/command.ts';
import { logsCommand } from './logs/command.ts';
import { optionsCommand } from './options/command.ts';
import {
  applyCommand,
  pauseCommand,
  placementsCommand,
  rebalanceCommand,
  resumeCommand,
} from './placement/command.ts';
import { problemsCommand } from './problems/command.ts';
import { rotateCommand } from './rotate/command.ts';
import {
  grantCommand,
  initCommand,
  joinCommand,
  tokenCommand,
  uninstallCommand,
  unjoinCommand,
} from './setup/command.ts';
import { topCommand } from './top/command.ts';
import { versionCommand } from './version/command.ts';
import { waitCommand } from './wait/command.ts';
import { watchCommand } from './watch/command.ts';

export const commands: Command[] = [
  implement(problemsCommand, async () => (await import('./problems/run.ts')).runProblems),
  implement(findCommand, async () => (await import('./find/run.ts')).runFind),
  implement(describeCommand, async () => (await import('./describe/run.ts')).runDescribe),
  implement(eventsCommand, async () => (await import('./events/run.ts')).runEvents),
  implement(changesCommand, async () => (await import('./changes/run.ts')).runChanges),
  implement(getCommand, async ({ watch, watchOnly }) =>
    watch || watchOnly ? (await import('./watch/run.ts')).runWatch : (await import('./get/run.ts')).runGet,
  ),
  implement(watchCommand, async () => (await import('./watch/run.ts')).runWatch),
  implement(waitCommand, async () => (await import('./wait/run.ts')).runWait),
  implement(logsCommand, async () => (await import('./logs/run.ts')).runLogs),
  implement(diffCommand, async () => (await import('./diff/run.ts')).runDiff),
  implement(topCommand, async () => (await import('./top/run.ts')).runTop),
  implement(clustersCommand, async () => (await import('./clusters/run.ts')).runClusters),
  implement(diagnoseCommand, async () => (await import('./diagnose/run.ts')).runDiagnose),
  implement(historyCommand, async () => (await import('./history/run.ts')).runHistory),
  implement(hubsCommand, async () => (await import('./hubs/run.ts')).runHubs),
  implement(kubeconfigCommand, async () => (await import('./kubeconfig/run.ts')).runKubeconfig),
  implement(applyCommand, async () => (await import('./placement/apply.ts')).runApply),
  implement(placementsCommand, async () => (await import('./placement/placements.ts')).runPlacements),
  implement(rebalanceCommand, async () => (await import('./placement/rebalance.ts')).runRebalance),
  implement(pauseCommand, async () => (await import('./placement/pause.ts')).runPause),
  implement(resumeCommand, async () => (await import('./placement/pause.ts')).runResume),
  implement(initCommand, async () => (await import('./setup/init.ts')).runInit),
  implement(joinCommand, async ({ contexts }) =>
    contexts
      ? (await import('./setup/join-contexts.ts')).runJoinContexts
      : (await import('./setup/join.ts')).runJoin,
  ),
  implement(tokenCommand, async () => (await import('./setup/token.ts')).runToken),
  implement(grantCommand, async ({ list }) =>
    list ? (await import('./setup/grant-list.ts')).runGrantList : (await import('./setup/grant.ts')).runGrant,
  ),
  implement(rotateCommand, async () => (await import('./rotate/run.ts')).runRotate),
  implement(unjoinCommand, async () => (await import('./setup/unjoin.ts')).runUnjoin),
  implement(uninstallCommand, async () => (await import('./setup/uninstall.ts')).runUninstall),
  implement(versionCommand, async () => (await import('./version/run.ts')).runVersion),
  implement(optionsCommand, async () => (await import('./options/run.ts')).runOptions),
];
