import { FedError } from '../fed-error.ts';
import { parseJson } from '../json.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { ListRequest } from './member.ts';
import type { Column, Page } from './page.ts';

interface Body {
  kind?: string;
  metadata?: { name?: string; continue?: string };
  items?: KubeObject[] | null;
  columnDefinitions?: Column[];
  rows?: { cells: unknown[]; object?: KubeObject | null }[] | null;
}

/** What an API server prints for a resource that has no columns of its own. */
const plainColumns: Column[] = [
  { name: 'Name', type: 'string', format: 'name' },
  { name: 'Created At', type: 'date' },
];

/** Turns a member's Table, list or object into a page that holds no more than the request needs. */
export function toPage(text: string, request: ListRequest): { page: Page; next: string | undefined } {
  const body = parseBody(text);
  const next = body.metadata?.continue || undefined;
  if (request.table && body.kind === 'Table' && body.columnDefinitions) {
    const columns = body.columnDefinitions.map(({ name, type, format, priority }) => ({
      name,
      type,
      format,
      priority,
    }));
    const rows = (body.rows ?? []).map(({ cells, object }) => ({
      cells,
      object: trim(object ?? { metadata: { name: String(cells[0]) } }, request),
    }));
    return { page: { columns, rows }, next };
  }
  const objects = objectsOf(body, request);
  if (!request.table)
    return { page: { rows: objects.map((object) => ({ object: trim(object, request) })) }, next };
  const rows = objects.map((object) => ({
    cells: [object.metadata.name, object.metadata.creationTimestamp],
    object: trim(object, request),
  }));
  return { page: { columns: plainColumns, rows }, next };
}

function parseBody(text: string): Body {
  try {
    return (parseJson(text) as Body | null) ?? {};
  } catch (cause) {
    throw new FedError('APIError', 'its API server sent an answer that is cut short or not JSON', { cause });
  }
}

function objectsOf(body: Body, { name, resource }: ListRequest): KubeObject[] {
  if (name !== undefined && body.metadata?.name !== undefined) return [body as KubeObject];
  if (name === undefined && body.items !== undefined) return body.items ?? [];
  // Taking this for an empty list would be a wrong success.
  throw new FedError(
    'APIError',
    `its API server sent ${body.kind ?? 'something else'} in place of ${resource.plural}`,
  );
}

function trim(object: KubeObject, { detail, resource }: ListRequest): KubeObject {
  const { name, namespace, labels } = object.metadata;
  if (detail === 'identity') return { metadata: { name, namespace } };
  if (detail === 'labels') return { metadata: { name, namespace, labels } };
  if (detail === 'object') object.metadata.managedFields = undefined;
  // Items of the built-in lists come without these two.
  const apiVersion = resource.group === '' ? resource.version : `${resource.group}/${resource.version}`;
  return { apiVersion, kind: resource.kind, ...object };
}
