import { readdirSync, readFileSync } from 'node:fs';

export interface Block {
  /** Such as `docs/get.md:12`. */
  place: string;
  language: string;
  text: string;
}

export const root = new URL('../../', import.meta.url);

const fence = /^( *)(`{3,}|~{3,}) *(\S*).*\n([^]*?)^ *\2[`~]* *$/gm;

/** The README and the pages under docs/, each split into its fenced blocks and the rest. */
export function readPages() {
  const names = readdirSync(new URL('docs/', root)).filter((name) => name.endsWith('.md'));
  return ['README.md', ...names.map((name) => `docs/${name}`)].map((path) => {
    const source = readFileSync(new URL(path, root), 'utf8');
    const blocks = [...source.matchAll(fence)].map(({ index, 1: indent, 3: language, 4: text }): Block => ({
      place: `${path}:${source.slice(0, index).split('\n').length}`,
      language,
      text: text.replaceAll(new RegExp(`^${indent}`, 'gm'), ''),
    }));
    return { path, blocks, prose: source.replaceAll(fence, '') };
  });
}
