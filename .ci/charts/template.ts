/**
 * Turns a manifest into a Helm template, field by field. What is not edited passes through with its comments, so a
 * change to a manifest needs none here. An edit that finds no field throws, so no value can silently lose its effect.
 */
import { readFileSync } from 'node:fs';
import { type Document, isCollection, isMap, isSeq, parse, parseAllDocuments } from 'yaml';

export type Path = (string | number)[];

export const podPath = ['spec', 'template', 'spec'];
export const containerPath = [...podPath, 'containers', 0];

const markers = /HELM_(\d+)_/g;

export class Template {
  /** The manifest before any edit. */
  readonly source;
  /** The action that encloses the whole object, such as `if .Values.token`. */
  enclosure?: string;
  readonly #document: Document;
  readonly #edits: { action: string; condition?: string }[] = [];

  constructor(
    readonly file: string,
    document: Document,
  ) {
    this.#document = document;
    this.source = document.toJS();
  }

  is(kind: string, name: string = this.source.metadata.name): boolean {
    return this.source.kind === kind && this.source.metadata.name === name;
  }

  /** The source's value of a field. */
  get<T>(path: Path): T {
    return path.reduce((value, key) => value?.[key], this.source);
  }

  /** The path of the item of a list that has this name. */
  named(list: Path, name: string): Path {
    const index = this.get<{ name: string }[]>(list).findIndex((item) => item.name === name);
    if (index < 0) throw new Error(`${this.file} has no ${name} in ${list.join('.')}`);
    return [...list, index];
  }

  /** Sets a field to a constant. */
  put(path: Path, value: unknown): void {
    // A new node, since the old one would keep its quotes.
    this.#document.setIn(path, this.#document.createNode(value));
  }

  /** Replaces a field with the value of a pipeline. It is written as JSON, so that no text can become YAML. */
  set(path: Path, pipeline: string): void {
    if (!this.#document.hasIn(path)) throw new Error(`${this.file} has no ${path.join('.')}`);
    this.add(path, pipeline);
  }

  /** As `set`, for a field that the manifest lacks. */
  add(path: Path, pipeline: string): void {
    this.put(path, this.#mark(pipeline));
  }

  /** Adds or replaces a field, which is left out if the condition is empty or false. */
  setIf(path: Path, condition: string, pipeline = condition): void {
    this.put(path, this.#mark(pipeline, condition));
    // The condition encloses a line, so the field needs one to itself.
    for (const [depth] of path.entries()) {
      const parent = this.#document.getIn(path.slice(0, depth), true);
      if (isCollection(parent)) parent.flow = false;
    }
  }

  appendIf(list: Path, condition: string, pipeline = condition): void {
    const items = this.#document.getIn(list, true);
    if (!isSeq(items)) throw new Error(`${this.file} has no list ${list.join('.')}`);
    this.setIf([...list, items.items.length], condition, pipeline);
  }

  #mark(pipeline: string, condition?: string): string {
    // JSON may hold a bare U+0085, which YAML would read as a line break.
    const escape = /annotations|settings/.test(pipeline) ? String.raw` | replace "\u0085" "\\u0085"` : '';
    return `HELM_${this.#edits.push({ action: `{{ ${pipeline} | toJson${escape} }}`, condition }) - 1}_`;
  }

  toString(): string {
    const text = this.#document.toString({ directives: false, lineWidth: 110, singleQuote: true });
    const lines = text.replaceAll('{{', '{{ "{{" }}').trimEnd().split('\n');
    const filled = lines.flatMap((line) => {
      const { condition } = this.#edits[Number([...line.matchAll(markers)][0]?.[1])] ?? {};
      const indent = /^ */.exec(line)![0];
      const own = line.replaceAll(markers, (_, index) => this.#edits[index]!.action);
      return condition ? [`${indent}{{- if ${condition} }}`, own, `${indent}{{- end }}`] : [own];
    });
    const object = ['---', ...filled];
    return `${(this.enclosure ? [`{{- ${this.enclosure} }}`, ...object, '{{- end }}'] : object).join('\n')}\n`;
  }
}

export function parseTemplates(file: string, text: string): Template[] {
  return parseAllDocuments(text)
    .filter(({ contents }) => isMap(contents))
    .map((document) => new Template(file, document));
}

/** The objects of the kustomize base in manifests/, and of `more` files beside it. */
export function readTemplates(base: string, ...more: string[]): Template[] {
  const read = (file: string) =>
    readFileSync(new URL(`../../manifests/${base}/${file}`, import.meta.url), 'utf8');
  const files: string[] = [...parse(read('kustomization.yaml')).resources, ...more];
  return files.flatMap((file) => parseTemplates(file, read(file)));
}

export function find(templates: Template[], kind: string, name?: string): Template {
  const found = templates.find((template) => template.is(kind, name));
  if (!found) throw new Error(`the manifests have no ${kind} ${name ?? ''}`);
  return found;
}
