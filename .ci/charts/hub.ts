import { z } from 'zod';
import { kubeletPort } from '../../plugin/commands/setup/hub-network.ts';
import { hub } from '../../shared/api/names.ts';
import {
  defaultCacheSize,
  defaultMaxSession,
  longestSessionMs,
  shortestSessionMs,
} from '../../shared/api/settings.ts';
import {
  checkDuration,
  checkPattern,
  checkUrl,
  duration,
  exposePod,
  filesOf,
  keepPolicy,
  port,
  refuseIf,
  section,
  store,
  storeUrl,
  text,
} from './chart.ts';
import { find, type Path, podPath, readTemplates, type Template } from './template.ts';

const remembered = String.raw` *[a-zA-Z0-9][-\w.]*(:[\w.]+!?=[-\w.]*)? *`;

const isForPlacements = (template: Template) =>
  template.source.kind.startsWith('ValidatingAdmissionPolicy') ||
  template.source.spec?.names?.kind === 'Placement';

/** The rest stays for a later install. That includes the hub's rights, which it needs to withdraw `Ready` as it stops. */
const goesAtUninstall = (template: Template) =>
  ['APIService', 'Deployment', 'PodDisruptionBudget'].includes(template.source.kind) ||
  template.is('Service', hub.name);

/** Does what `init --host-network` does, if the value asks for it. */
function useHostNetwork(deployment: Template, namespace: Template): void {
  const isSet = '.Values.hostNetwork';
  function choose(template: Template, path: Path, value: unknown): void {
    template.set(path, `ternary ${JSON.stringify(value)} ${JSON.stringify(template.get(path))} ${isSet}`);
  }
  deployment.setIf([...podPath, 'hostNetwork'], isSet);
  deployment.setIf([...podPath, 'dnsPolicy'], isSet, '"ClusterFirstWithHostNet"');
  choose(deployment, ['spec', 'strategy', 'rollingUpdate', 'maxSurge'], 0);
  choose(deployment, ['spec', 'strategy', 'rollingUpdate', 'maxUnavailable'], 1);
  choose(namespace, ['metadata', 'labels', 'pod-security.kubernetes.io/enforce'], 'privileged');
}

/** Stores a port as `init` does: only if it is not the default. */
const storePort = (key: string, value: string, usual: number) =>
  store(key, `and (ne (int ${value}) ${usual}) (toString (int ${value}))`);

export function hubChart(): Record<string, string> {
  const templates = readTemplates('hub');
  for (const template of templates.filter(isForPlacements))
    template.enclosure = 'if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version';

  const deployment = find(templates, 'Deployment');
  deployment.set(['spec', 'replicas'], '.Values.replicas');

  useHostNetwork(deployment, find(templates, 'Namespace'));

  const service = find(templates, 'Service', hub.agentsService);
  const servicePort = [...service.named(['spec', 'ports'], 'https'), 'port'];
  service.set(['spec', 'type'], '.Values.service.type');
  service.set(servicePort, '.Values.service.port');
  // The constant goes first, so that no value can get the load balancer deleted with the chart.
  const annotations = `merge (dict "${keepPolicy}" "keep") .Values.service.annotations`;
  service.add(['metadata', 'annotations'], annotations);

  return filesOf({
    folder: 'hub',
    description: 'The hub of a kubectl-fed fleet, for its control plane',
    templates,
    isKept: (template) => !goesAtUninstall(template) && template !== service,
    values: {
      hubUrl: text("The https URL at which agents reach the hub. The hub's certificate names its host."),
      ...exposePod(deployment),
      replicas: z.int().min(1).default(deployment.source.spec.replicas).describe('How many replicas run.'),
      hostNetwork: z
        .boolean()
        .default(false)
        .describe("Runs the hub on its nodes' network. It needs another ports.api."),
      service: section(`The Service ${service.source.metadata.name}, which agents dial.`, {
        type: z.enum(['ClusterIP', 'NodePort', 'LoadBalancer']).default(service.source.spec.type),
        port: port(service.get(servicePort)),
        annotations: z.record(z.string(), z.string()).default({}),
      }),
      remember: text('The resources whose last-known rows are kept, like pods,events:type=Warning, or none.'),
      cacheSize: text(
        `The most memory that those rows may take, if not ${defaultCacheSize}.`,
        String.raw`\d*[1-9]\d*(\.\d+)?([kKMG]i?)?|0\.\d*[1-9]\d*[MG]i?`,
      ),
      maxSession: text(`The longest that a stream stays open, if not ${defaultMaxSession}.`, duration),
    },
    checks: [
      checkUrl('hubUrl'),
      checkPattern(
        'remember',
        `${remembered}(,${remembered})*`,
        'is not a list of resources; write it like pods,events:type=Warning, or none',
      ),
      refuseIf(
        'regexMatch `(?i)(^|,) *secrets?(\\.v1)?\\.? *(:|,|$)` .Values.remember',
        'remember: the hub never keeps Secrets; leave them out',
      ),
      refuseIf(
        `and .Values.hostNetwork (has "${kubeletPort}" (values .Values.ports | toStrings))`,
        `the kubelet holds port ${kubeletPort} on the host's network; set another ports.api, like 8445`,
      ),
      checkDuration('maxSession', shortestSessionMs, longestSessionMs),
    ],
    settings: [
      ...['image', 'remember', 'cacheSize', 'maxSession'].map((key) => store(key)),
      storeUrl('hubUrl'),
      storePort('apiPort', '.Values.ports.api', kubeletPort),
      storePort('servicePort', '.Values.service.port', service.get(servicePort)),
      store('hostNetwork', 'and .Values.hostNetwork "true"'),
      store('serviceAnnotations', 'and .Values.service.annotations (toRawJson .Values.service.annotations)'),
      store('expose', 'and (eq .Values.service.type "LoadBalancer") "loadbalancer"'),
    ],
    notes: `To see whether the hub serves: kubectl fed hubs
{{- if not .Values.hubUrl }}
Agents have no address for it yet. Set hubUrl to where they reach the Service ${hub.namespace}/${hub.agentsService}.
{{- end }}
The member chart needs its CA: kubectl get configmap ${hub.ca} -n ${hub.namespace} -o 'jsonpath={.data.ca\\.crt}'
Uninstalling keeps the CRDs, the keys, the hub's rights and that Service, with any load balancer.
To remove those afterwards: kubectl fed uninstall --purge
`,
  });
}
