import { linkProduct } from '../harness/link-product.ts';
import { outputOf, type Sandbox } from '../harness/sandbox.ts';

/** The namespace of the checks' own workload. */
export const namespace = 'fed-pods-test';

/** kubectl and the built plugin, bound to one context. They keep the user's environment, which a login may need. */
export function openCluster(sandbox: Sandbox, context: string) {
  linkProduct(sandbox);
  const env = { ...process.env, PATH: sandbox.env.PATH };
  const run = (args: string[], stdin?: string) => sandbox.run('kubectl', args, { env, stdin });
  const kubectl = async (args: string[], stdin?: string) =>
    outputOf(await run([`--context=${context}`, ...args], stdin), `kubectl ${args.join(' ')}`);
  return {
    run,
    /** Has to succeed. */
    kubectl,
    get: async (...args: string[]) => JSON.parse(await kubectl(['get', ...args, '--output=json'])),
    fed: (...args: string[]) => run(['fed', ...args, `--context=${context}`]),

    /** The names of what an install leaves in a control plane or a member, and of what the checks leave. */
    findInstalled: async (): Promise<string[]> => {
      const kinds = 'namespaces,customresourcedefinitions,apiservices,clusterroles';
      const names = (await kubectl(['get', kinds, '--output=name'])).split('\n');
      const ours = new RegExp(`/(fed-(system|agent|hub|member)|${namespace}|.*\\.kubectl-fed\\.dev)$`);
      return names.filter((name) => ours.test(name));
    },
  };
}
