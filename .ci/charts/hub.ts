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
  defaultHistory,
  defaultStoreSize,
  directoryStore,
  minStoreBytes,
} from '../../shared/api/store-settings.ts';
import {
  address,
  checkDuration,
  checkPattern,
  checkUrl,
  dnsName,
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
import { containerPath, find, type Path, podPath, readTemplates, type Template } from './template.ts';

const remembered = String.raw` *[a-zA-Z0-9][-\w.]*(:[\w.]+!?=[-\w.]*)? *`;
const size = String.raw`\d*[1-9]\d*(\.\d+)?([kKMG]i?)?|0\.\d*[1-9]\d*[MG]i?`;
const bucketUrl = String.raw`s3://[a-zA-Z0-9][-\w.]{1,253}[a-zA-Z0-9](/(\.{0,2}[-\w=]|\.{3})[-\w.=]*)*/*`;
const hasBucket = '(hasPrefix "s3://" .Values.store)';

const isForPlacements = (template: Template) =>
  template.source.kind.startsWith('ValidatingAdmissionPolicy') ||
  template.source.spec?.names?.kind === 'Placement';

/** The rest stays for a later install. That includes the hub's rights, which it needs to withdraw `Ready` as it stops. */
const goesAtUninstall = (template: Template) =>
  ['APIService', 'Deployment', 'PodDisruptionBudget'].includes(template.source.kind) ||
  template.is('Service', hub.name);

/** The constant goes first, so that no value can get the object deleted with the chart. */
const keptWith = (annotations: string) => `merge (dict "${keepPolicy}" "keep") ${annotations}`;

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

const storeSize = `(.Values.storeSize | default "${defaultStoreSize}")`;

/** Helm has no parser of quantities, so this looks the unit up. */
function bytesOf(quantity: string): string {
  const units = ['k', 'm', 'g'].map(
    (unit, at) => `"${unit}" ${1000 ** (at + 1)} "${unit}i" ${1024 ** (at + 1)}`,
  );
  const unit = `(get (dict ${units.join(' ')}) (regexFind "[a-z]+" (lower ${quantity})) | default 1)`;
  return `(mulf (regexFind "[0-9.]+" ${quantity}) ${unit})`;
}

/** Does what `init --store-size` does. */
function sizeStore(deployment: Template): void {
  const twiceInGi = `divf ${bytesOf(storeSize)} ${2 ** 29}`;
  deployment.set([...deployment.named([...containerPath, 'env'], 'FED_STORE_SIZE'), 'value'], storeSize);
  deployment.set(
    [...deployment.named([...podPath, 'volumes'], 'data'), 'emptyDir', 'sizeLimit'],
    `printf "%dGi" (${twiceInGi} | ceil | add1)`,
  );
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
  sizeStore(deployment);

  const account = find(templates, 'ServiceAccount');
  account.add(['metadata', 'annotations'], keptWith('.Values.serviceAccount.annotations'));

  const service = find(templates, 'Service', hub.agentsService);
  const servicePort = [...service.named(['spec', 'ports'], 'https'), 'port'];
  service.set(['spec', 'type'], '.Values.service.type');
  service.set(servicePort, '.Values.service.port');
  service.add(['metadata', 'annotations'], keptWith('.Values.service.annotations'));

  return filesOf({
    folder: 'hub',
    description: 'The hub of a kubectl-fed fleet, for its control plane',
    templates,
    isKept: (template) => !goesAtUninstall(template) && template !== service && template !== account,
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
      serviceAccount: section("The hub's ServiceAccount, whose annotations can give it a cloud identity.", {
        annotations: z.record(z.string(), z.string()).default({}),
      }),
      remember: text('The resources whose last-known rows are kept, like pods,events:type=Warning, or none.'),
      cacheSize: text(`The most memory that those rows may take, if not ${defaultCacheSize}.`, size),
      history: text(
        `How far back changes are kept, if not ${defaultHistory}. 0s keeps none.`,
        `0|${duration}`,
      ),
      storeSize: text(
        `The most that the stored data may take per replica, if not ${defaultStoreSize}.`,
        size,
      ),
      store: text("A bucket for it, like s3://BUCKET/PREFIX, in place of each pod's directory."),
      storeEndpoint: text("The URL of the bucket's service, if not Amazon S3."),
      storeRegion: text("The bucket's region.", String.raw`[a-zA-Z0-9][-\w]{0,62}`),
      storeSecret: text(
        `A Secret in ${hub.namespace} with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, in place of a cloud identity.`,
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
      checkPattern(
        'store',
        `(${directoryStore}|${bucketUrl})`,
        `must be s3://BUCKET/PREFIX with no credentials, or ${directoryStore}`,
      ),
      checkPattern(
        'storeEndpoint',
        String.raw`https?://${address}(/[-\w.~%/]*)?`,
        'must be an http or https URL with no user, password, query or fragment, like https://s3.example.com:9000',
      ),
      checkPattern('storeSecret', dnsName, `must be the name of a Secret in ${hub.namespace}`),
      refuseIf(
        `and (not ${hasBucket}) (or .Values.storeEndpoint .Values.storeRegion .Values.storeSecret)`,
        'storeEndpoint, storeRegion and storeSecret are for a bucket; set store to s3://BUCKET/PREFIX',
      ),
      refuseIf(`lt ${bytesOf(storeSize)} ${minStoreBytes}.0`, 'storeSize must be at least 1Mi'),
      checkDuration('maxSession', shortestSessionMs, longestSessionMs),
    ],
    settings: [
      ...['image', 'remember', 'cacheSize', 'maxSession'].map((key) => store(key)),
      ...['history', 'storeSize', 'storeRegion', 'storeSecret'].map((key) => store(key)),
      store('store', `and ${hasBucket} (trimAll "/" .Values.store)`),
      storeUrl('storeEndpoint'),
      storeUrl('hubUrl'),
      storePort('apiPort', '.Values.ports.api', kubeletPort),
      storePort('servicePort', '.Values.service.port', service.get(servicePort)),
      store('hostNetwork', 'and .Values.hostNetwork "true"'),
      store('serviceAnnotations', 'and .Values.service.annotations (toRawJson .Values.service.annotations)'),
      store('expose', 'and (eq .Values.service.type "LoadBalancer") "loadbalancer"'),
    ],
    notes: `To see whether the hub serves, and can use its store: kubectl fed hubs
{{- if not .Values.hubUrl }}
Agents have no address for it yet. Set hubUrl to where they reach the Service ${hub.namespace}/${hub.agentsService}.
{{- end }}
The member chart needs its CA: kubectl get configmap ${hub.ca} -n ${hub.namespace} -o 'jsonpath={.data.ca\\.crt}'
Uninstalling keeps the CRDs, the keys, the hub's rights and that Service, with any load balancer.
To remove those afterwards: kubectl fed uninstall --purge
`,
  });
}
