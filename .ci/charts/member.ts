import { z } from 'zod';
import { unsafeGroups } from '../../plugin/commands/setup/join-flags.ts';
import { agent, clusterNamePattern, group, protectedNamespaces } from '../../shared/api/names.ts';
import { defaultIntervalMs, maxIntervalMs, minIntervalMs } from '../../shared/api/settings.ts';
import {
  address,
  checkDuration,
  checkPattern,
  checkUrl,
  dnsName,
  duration,
  exposePod,
  filesOf,
  refuseIf,
  settingsOf,
  store,
  storeUrl,
  text,
} from './chart.ts';
import { find, parseTemplates, readTemplates } from './template.ts';

const joinSecret = `
apiVersion: v1
kind: Secret
metadata:
  name: ${agent.joinSecret}
  namespace: ${agent.namespace}
  labels:
    app.kubernetes.io/name: fed-agent
data:
  token: ''
`;

/** Only the certificates are taken from the file, so that a private key in it never reaches the ConfigMap. */
const certificates =
  '(regexFindAll `-----BEGIN CERTIFICATE-----\\n[A-Za-z0-9+/=\\n]+-----END CERTIFICATE-----` (regexReplaceAll `\\s*[\\r\\n]\\s*` .Values.hubCA "\\n") -1)';

export function memberChart(): Record<string, string> {
  const templates = [
    ...readTemplates('member', 'edit-binding.yaml', 'debug-binding.yaml'),
    ...parseTemplates('token.yaml', joinSecret),
  ];

  const secret = find(templates, 'Secret', agent.joinSecret);
  secret.enclosure = 'if .Values.token';
  secret.set(['data', 'token'], '.Values.token | trim | b64enc');

  const role = find(templates, 'Role', 'fed-member');
  const rules = role.get<{ resourceNames?: string[] }[]>(['rules']);
  const reading = rules.findIndex(({ resourceNames }) => resourceNames?.includes(agent.joinSecret));
  role.appendIf(['rules', reading, 'resourceNames'], '.Values.existingSecret');

  find(templates, 'ClusterRole', agent.accessAccount).appendIf(
    ['rules'],
    '.Values.readGroups',
    'dict "apiGroups" (.Values.readGroups | uniq | sortAlpha) "resources" (list "*") "verbs" (list "get" "list" "watch")',
  );

  const openings = ['edit', 'debug'];
  for (const opening of openings) {
    const binding = find(templates, 'RoleBinding', `${agent.accessAccount}-${opening}`);
    binding.enclosure = `range uniq .Values.${opening}Namespaces`;
    binding.set(['metadata', 'namespace'], '.');
  }

  const daemonSet = find(templates, 'DaemonSet');
  const hash = `${settingsOf('member')} | toRawJson | sha256sum`;
  const hashPath = ['spec', 'template', 'metadata', 'annotations', `${group}/settings-hash`];
  daemonSet.add(hashPath, hash);

  const names = (pattern: RegExp, description: string) =>
    z.array(z.string().regex(pattern)).default([]).describe(description);
  return filesOf({
    folder: 'member',
    description: 'The agent that joins a cluster to a kubectl-fed fleet',
    templates,
    // The agent's key is in it.
    isKept: (template) => template.is('Namespace'),
    values: {
      clusterName: text("This cluster's name in the fleet. Required."),
      hubUrl: text('The https URL at which the agent reaches the hub. Required.'),
      hubCA: text("The hub's CA in PEM, and that of an ingress that ends TLS. Required."),
      token: text('A join token. It is needed only until the cluster has joined.'),
      existingSecret: text(`A Secret in ${agent.namespace} whose key "token" holds it instead.`, dnsName),
      ...exposePod(daemonSet),
      tunnelUrl: text('A route for the tunnel alone.'),
      httpsProxy: text(`A CONNECT proxy. Put its username and password in the Secret ${agent.proxySecret}.`),
      interval: text(`The time between heartbeats, if not ${defaultIntervalMs / 1000}s.`, duration),
      readGroups: names(
        new RegExp(`^${dnsName}$`),
        'API groups that the fleet may read, beyond the default.',
      ),
      editNamespaces: names(clusterNamePattern, 'Existing namespaces in which the fleet has the edit role.'),
      debugNamespaces: names(
        clusterNamePattern,
        'Existing namespaces in which the fleet may exec, port-forward and debug.',
      ),
    },
    checks: [
      refuseIf(
        'not .Values.clusterName',
        "clusterName is required; set it to this cluster's name, like eu-1",
      ),
      checkPattern(
        'clusterName',
        clusterNamePattern.source.slice(1, -1),
        'is not a cluster name; use up to 63 lower-case letters, digits and inner dashes, like eu-1',
      ),
      refuseIf('not .Values.hubUrl', 'hubUrl is required; set it like https://hub.example.com:8443'),
      checkUrl('hubUrl'),
      checkUrl('tunnelUrl'),
      refuseIf(
        `not ${certificates}`,
        "hubCA holds no PEM certificate; give the hub's CA with --set-file hubCA=FILE",
      ),
      refuseIf(
        `ne (len ${certificates}) (regexFindAll "BEGIN CERTIFICATE-" .Values.hubCA -1 | len)`,
        'a certificate in hubCA is damaged or cut short; export it again',
      ),
      refuseIf('and .Values.token .Values.existingSecret', 'give token or existingSecret, not both'),
      refuseIf(
        'and .Values.token (not (regexMatch `^fed[-\\w.]+$` (trim .Values.token)))',
        'token is not a join token; give the decoded token alone, which starts with fed',
      ),
      checkPattern(
        'httpsProxy',
        `https?://${address}/?`,
        `must be a URL like http://proxy.example.com:3128; put a login in the Secret ${agent.proxySecret}`,
      ),
      checkDuration('interval', minIntervalMs, maxIntervalMs),
      ...unsafeGroups.flatMap(([groups, opens]) =>
        groups.map((each) =>
          refuseIf(
            `has "${each}" .Values.readGroups`,
            `readGroups cannot have ${each}, which would open ${opens}; leave it out`,
          ),
        ),
      ),
      ...openings.flatMap((opening) => [
        ...protectedNamespaces.map((each) =>
          refuseIf(
            `has "${each}" .Values.${opening}Namespaces`,
            `${opening}Namespaces cannot have ${each}, on which the cluster's security rests; leave it out`,
          ),
        ),
        refuseIf(
          `has .Release.Namespace .Values.${opening}Namespaces`,
          `${opening}Namespaces cannot have the release's namespace, where Helm keeps its records; install with --namespace kube-system`,
        ),
      ]),
    ],
    settings: [
      store('name', '.Values.clusterName'),
      storeUrl('hubUrl'),
      storeUrl('tunnelUrl'),
      storeUrl('httpsProxy'),
      store('interval'),
      store('joinSecret', '.Values.existingSecret'),
      store('ca.crt', `printf "%s\\n" (${certificates} | uniq | join "\\n")`),
    ],
    notes: `To see whether it has joined, ask the control plane: kubectl fed clusters --clusters {{ .Values.clusterName }}
{{- if not (or .Values.token .Values.existingSecret) }}
If it has no key yet: kubectl fed token {{ .Values.clusterName }} | kubectl --context MEMBER apply -f -
{{- end }}
`,
  });
}
