/** What the two charts have in common: their files, the values of a pod, and the checks of values. */
import { Document, isMap, isScalar, stringify } from 'yaml';
import { z } from 'zod';
import packageJson from '../../package.json' with { type: 'json' };
import { containerPath, find, podPath, type Template } from './template.ts';

export interface Chart {
  folder: 'hub' | 'member';
  description: string;
  templates: Template[];
  /** Each has a default and a description. */
  values: z.ZodRawShape;
  /** Whether to mark the object as one that stays when the chart is uninstalled. */
  isKept: (template: Template) => boolean;
  /** Actions that refuse what a schema cannot, or could only by printing a password. */
  checks: string[];
  /** Actions that fill the dict `$data`, which becomes the data of the ConfigMap. */
  settings: string[];
  notes: string;
}

export const keepPolicy = 'helm.sh/resource-policy';

const dnsLabel = '[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?';
export const dnsName = String.raw`${dnsLabel}(\.${dnsLabel})*`;
export const duration = String.raw`((\d+(\.\d+)?|\.\d+)(ms|s|m|h))+`;
export const address = String.raw`([-\w.]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?`;

/** A value that is empty by default. */
export const text = (description: string, pattern?: string) =>
  (pattern ? z.string().regex(new RegExp(`^(${pattern})?$`)) : z.string()).default('').describe(description);
export const port = (number: number, lowest = 1) => z.int().min(lowest).max(65_535).default(number);
export const section = (description: string, shape: z.ZodRawShape) =>
  z.strictObject(shape).prefault({}).describe(description);

/** The pipeline that gives a chart's settings as a dict. */
export const settingsOf = (folder: Chart['folder']) => `include "${nameOf(folder)}.settings" $ | fromJson`;
const nameOf = (folder: Chart['folder']) => `${packageJson.name}-${folder}`;

export const refuseIf = (condition: string, message: string) =>
  `{{- if ${condition} }}{{ fail ${JSON.stringify(message)} }}{{ end }}`;

export const checkPattern = (value: string, pattern: string, message: string) =>
  refuseIf(
    `and .Values.${value} (not (regexMatch \`^${pattern}$\` .Values.${value}))`,
    `${value} ${message}`,
  );

export const checkUrl = (value: string) =>
  checkPattern(
    value,
    String.raw`https://${address}(/[-\w.~%/]*)?`,
    'must be an https URL with no user, password, query or fragment, like https://hub.example.com:8443',
  );

/** Helm has no parser of durations, but can add one to a date. */
export function checkDuration(value: string, minMs: number, maxMs: number): string {
  const start = 'toDate "2006-01-02" "2000-01-01"';
  const ms = `(((${start} | mustDateModify (.Values.${value} | default "${minMs}ms")).Sub (${start})).Milliseconds)`;
  const range = `from ${minMs / 1000}s to ${maxMs / 3_600_000}h`;
  return refuseIf(`or (lt ${ms} ${minMs}) (gt ${ms} ${maxMs})`, `${value} must be ${range}`);
}

/** Stores the value of the same name unless a pipeline is given, and nothing that is empty. */
export const store = (key: string, pipeline = `.Values.${key}`) =>
  `{{- with ${pipeline} }}{{ $_ := set $data "${key}" . }}{{ end }}`;

export const storeUrl = (key: string) => store(key, `.Values.${key} | trimAll "/"`);

const quantities = z.record(z.string(), z.union([z.string(), z.number()])).optional();
const toleration = z
  .strictObject({
    key: z.string(),
    operator: z.enum(['Exists', 'Equal']),
    value: z.string(),
    effect: z.enum(['', 'NoSchedule', 'PreferNoSchedule', 'NoExecute']),
    tolerationSeconds: z.int(),
  })
  .partial();

/** Lets values set a workload's pod, and returns them with the manifest's own as their defaults. */
export function exposePod(workload: Template): z.ZodRawShape {
  const resources = [...containerPath, 'resources'];
  const tolerations = [...podPath, 'tolerations'];
  const nodeSelector = [...podPath, 'nodeSelector'];
  workload.set([...containerPath, 'image'], '.Values.image');
  workload.setIf(resources, '.Values.resources');
  workload.setIf(tolerations, '.Values.tolerations');
  workload.setIf(nodeSelector, '.Values.nodeSelector');
  const pullSecrets = 'list (dict "name" .Values.imagePullSecret)';
  workload.setIf([...podPath, 'imagePullSecrets'], '.Values.imagePullSecret', pullSecrets);
  return {
    image: text('The image, like registry.example.com/kubectl-fed:0.1.0. Required.'),
    imagePullSecret: text(`A Secret in ${workload.source.metadata.namespace} to pull it with.`, dnsName),
    resources: z
      .strictObject({ requests: quantities, limits: quantities })
      .default(workload.get(resources))
      .describe("The container's resources. Yours are merged with these; null removes one."),
    tolerations: z
      .array(toleration)
      .default(workload.get(tolerations) ?? [])
      .describe("The pod's tolerations. Yours replace these."),
    nodeSelector: z
      .record(z.string(), z.string())
      .default(workload.get(nodeSelector))
      .describe('The labels that a node needs. Yours are merged with these.'),
    ports: exposePorts(workload),
  };
}

/** Lets values set each named port, both in the container's list and in its arguments. */
function exposePorts(workload: Template) {
  const ports = workload.get<{ name: string; containerPort: number }[]>([...containerPath, 'ports']);
  const args = workload.get<string[]>([...containerPath, 'args']);
  for (const [index, { name, containerPort }] of ports.entries()) {
    const value = `.Values.ports.${name}`;
    workload.set([...containerPath, 'ports', index, 'containerPort'], value);
    const suffix = `:${containerPort}`;
    const listeners = [...args.entries()].filter(([, arg]) => arg.endsWith(suffix));
    if (listeners.length === 0) throw new Error(`no argument in ${workload.file} ends with ${suffix}`);
    for (const [at, arg] of listeners) {
      const format = JSON.stringify(`${arg.slice(0, -suffix.length)}:%d`);
      workload.set([...containerPath, 'args', at], `printf ${format} (int ${value})`);
    }
  }
  // The pod is not root, and so cannot take a lower port.
  const shape = Object.fromEntries(ports.map(({ name, containerPort }) => [name, port(containerPort, 1024)]));
  return section('The ports that the pod listens on.', shape);
}

const podChecks = [
  refuseIf('not .Values.image', 'image is required; set it like registry.example.com/kubectl-fed:0.1.0'),
  checkPattern(
    'image',
    String.raw`[a-zA-Z0-9[][\w.:@[\]-]*(/[\w.:@-]+)*`,
    'is not an image; write it like registry.example.com/kubectl-fed:0.1.0',
  ),
  refuseIf(
    'ne (len .Values.ports) (values .Values.ports | toStrings | uniq | len)',
    'two of the ports are the same; give each its own',
  ),
];

const generated = 'Generated by "npm run charts". Do not edit.';

/** The chart's files, by their paths in manifests/charts. */
export function filesOf(chart: Chart): Record<string, string> {
  const { folder, description, templates, values, checks, settings, notes } = chart;
  const name = nameOf(folder);
  const { version } = packageJson;
  const namespace = find(templates, 'Namespace');
  // Helm needs the release's own namespace before it applies anything, and refuses to adopt it afterwards.
  namespace.enclosure = `if ne .Release.Namespace "${namespace.source.metadata.name}"`;
  find(templates, 'ConfigMap').add(['data'], settingsOf(folder));

  const files: Record<string, string> = {
    'Chart.yaml': `# ${generated}\n${stringify({ apiVersion: 'v2', name, description, version, appVersion: version })}`,
    'values.yaml': formatDefaults(values),
    'values.schema.json': formatSchema(values),
    'templates/NOTES.txt': notes,
    'templates/_settings.tpl': actions([
      `{{- define "${name}.settings" }}`,
      '{{- $data := dict }}',
      ...settings,
      '{{- toRawJson $data }}',
      '{{- end }}',
    ]),
    'templates/checks.yaml': actions([...podChecks, ...checks]),
  };
  for (const template of templates) {
    // Helm would add this label itself, but Argo CD only renders the chart.
    template.put(['metadata', 'labels', 'app.kubernetes.io/managed-by'], 'Helm');
    if (chart.isKept(template)) template.put(['metadata', 'annotations', keepPolicy], 'keep');
    const path = `templates/${template.file}`;
    files[path] = (files[path] ?? actions([])) + template.toString();
  }
  return Object.fromEntries(Object.entries(files).map(([path, content]) => [`${folder}/${path}`, content]));
}

const actions = (lines: string[]) => `${[`{{- /* ${generated} */}}`, ...lines].join('\n')}\n`;

function formatDefaults(values: z.ZodRawShape): string {
  const document = new Document(z.object(values).parse({}));
  document.commentBefore = ` ${generated}`;
  for (const { key } of isMap(document.contents) ? document.contents.items : []) {
    if (isScalar(key))
      key.commentBefore = ` ${z.globalRegistry.get(values[String(key.value)]!)?.description}`;
  }
  return document.toString();
}

function formatSchema(values: z.ZodRawShape): string {
  // Helm gives `global` to a chart that is a dependency of another.
  const all = z.strictObject({ ...values, global: z.looseObject({}).optional() });
  const schema = z.toJSONSchema(all, {
    target: 'draft-7',
    // The defaults are in values.yaml.
    override: ({ jsonSchema }) => delete jsonSchema.default,
  });
  return `${JSON.stringify(schema, undefined, 2)}\n`;
}
