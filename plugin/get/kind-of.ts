import type { ApiResource } from '../../shared/member/catalogue.ts';

/** `pod` or `deployment.apps`, as kubectl puts it before a name. */
export function kindOf({ kind, group }: ApiResource): string {
  return (group === '' ? kind : `${kind}.${group}`).toLowerCase();
}
