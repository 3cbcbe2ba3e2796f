export interface FieldTerm {
  field: string;
  equal: boolean;
  value: string;
}

/**
 * The terms of a field selector, with the text of each that is malformed. A backslash escapes a comma, an equals sign
 * or itself in a value.
 */
export function splitFieldSelector(selector = ''): { terms: FieldTerm[]; malformed: string[] } {
  const terms: FieldTerm[] = [];
  const malformed: string[] = [];
  for (const term of selector.match(/(?:\\.?|[^\\,])+/gs) ?? []) {
    const [, field, operator, value] = /^([^!=]*)(!=|==|=)((?:\\[\\,=]|[^\\=])*)$/s.exec(term) ?? [];
    if (field === undefined || value === undefined) malformed.push(term);
    else terms.push({ field, equal: operator !== '!=', value: value.replaceAll(/\\(.)/g, '$1') });
  }
  return { terms, malformed };
}
