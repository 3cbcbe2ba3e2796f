/** Writes a v1 List piece by piece, since a fleet's may be longer than a string can be. */
export interface ListSyntax {
  /** One item, with its keys sorted as kubectl sorts them. */
  item(object: object): string;
  /** The whole List. `fields` is called after the last item, and gives the fields that follow the items. */
  list(pages: Iterable<string[]>, fields: () => object): Iterable<string>;
}

/** What kubectl puts after a List's items. */
export const listFields = { kind: 'List', metadata: { resourceVersion: '' } };
