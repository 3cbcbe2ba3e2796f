import { agent } from '../../shared/api/names.ts';
import { agentLabel } from './manifest.ts';

/** For the user to run in a member. They delete what `join` installed, and no workload. */
export const removeAgentCommands = [
  `clusterrolebindings,clusterroles,rolebindings -A -l ${agentLabel.key}=${agentLabel.value}`,
  `namespace ${agent.namespace}`,
].map((target) => `  kubectl --context MEMBER delete ${target}`);
