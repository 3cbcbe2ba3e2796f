/**
 * Reads what `kubectl describe -v=6` writes to stderr. Describers ignore most failures to read related objects, print
 * `<none>` and exit 0, so the log of their requests is the only proof that a description is whole.
 */
import { parseRecall, type Recall } from '../../../shared/api/read-only-path.ts';
import { parseRequestInfo } from '../../../shared/kube/request-info.ts';
import { qualifiedName } from '../../../shared/member/resolve-resource.ts';

export interface Read {
  /** Such as `replicasets.apps`. It is absent for discovery. */
  resource?: string;
  name?: string;
  /** It is 0 if no answer came. */
  status: number;
}

export interface KubectlLog {
  /** The last attempt at each request. */
  reads: Read[];
  /** An answer began well, and was cut. */
  wasCut: boolean;
  recalls: Recall[];
  warnings: string[];
  errors: string[];
}

const logLine = /^[IWEF]\d{4} [\d:.]+ +\d+ \S+:\d+\] /;
/** The structured form of newer versions, and the plain one of older ones. */
const requestForms = [
  /\] "Response" verb="GET" url="([^"]+)" status="(\d*)/,
  /\] GET (\S+) (\d*).* in \d+ milli/,
];

/** `server` is the one in kubectl's kubeconfig. */
export function readKubectlLog(stderr: string, server: URL): KubectlLog {
  const log: Omit<KubectlLog, 'reads'> = { wasCut: false, recalls: [], warnings: [], errors: [] };
  const reads = new Map<string, Read>();
  const prefix = server.pathname.replace(/\/$/, '');
  // A failure's Status is logged over several lines, of which the later ones are JSON.
  for (const line of stderr.split('\n').filter((each) => /^[^\s}\]]/.test(each))) {
    if (logLine.test(line)) {
      log.wasCut ||= /when reading response body/.test(line);
      const [, address = '', status] = requestForms.map((form) => form.exec(line)).find(Boolean) ?? [];
      const url = URL.parse(address);
      if (url) reads.set(address, { ...subjectOf(url, prefix), status: Number(status) });
    } else if (line.startsWith('Warning: ')) {
      const warning = line.slice('Warning: '.length);
      const recall = parseRecall(warning);
      if (recall) log.recalls.push(recall);
      else log.warnings.push(warning);
    } else log.errors.push(line.replace(/^error: /, ''));
  }
  return { ...log, reads: [...reads.values()] };
}

function subjectOf({ pathname, searchParams }: URL, prefix: string): Omit<Read, 'status'> {
  const info = parseRequestInfo('GET', pathname.slice(prefix.length), searchParams);
  if (info.type !== 'resource') return {};
  return { resource: qualifiedName({ plural: info.resource, group: info.group }), name: info.name };
}
