import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const read = (...path) => readFileSync(join(...path), 'utf8').trim();

/** An esbuild plugin that writes the licenses of all packages in the bundle to `outFile`, as they require. */
export function listLicenses(outFile) {
  return {
    name: 'list-licenses',
    setup({ initialOptions, onEnd }) {
      initialOptions.metafile = true;
      onEnd(({ errors, metafile }) => {
        if (errors.length > 0) return;
        const notices = new Set([...bundledFiles(metafile)].map(([dir, files]) => noticeOf(dir, files)));
        const parts = [
          'This program includes the packages below.',
          ...[...notices].sort((a, b) => (a < b ? -1 : 1)),
        ];
        writeFileSync(outFile, `${parts.join(`\n\n${'='.repeat(80)}\n`)}\n`);
      });
    },
  };
}

/** For each package's folder, the files of which something is left in the bundle. */
function bundledFiles({ outputs }) {
  const packages = new Map();
  for (const [file, { bytesInOutput }] of Object.values(outputs).flatMap(({ inputs }) =>
    Object.entries(inputs),
  )) {
    const dir = /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0];
    if (dir && bytesInOutput > 0) packages.set(dir, [...(packages.get(dir) ?? []), file]);
  }
  return packages;
}

function noticeOf(dir, files) {
  const { name, version, license, author } = JSON.parse(read(dir, 'package.json'));
  const texts = readdirSync(dir)
    .filter((file) => /licen[cs]e|copying|notice/i.test(file))
    .map((file) => read(dir, file));
  // A package with no such file may have its terms at the top of each source file.
  if (texts.length === 0)
    texts.push(...files.flatMap((file) => /^\/\/ Copyright.*(\n\/\/.*)*/m.exec(read(file))?.[0] ?? []));
  if (texts.length === 0) {
    if (!license || !author)
      throw new Error(`${name} names no license or no author, so it cannot be bundled`);
    texts.push(`By ${author.name ?? author}. The package holds no license text.`);
  }
  return [`${name}@${version} (${license ?? 'see below'})`, ...new Set(texts)].join('\n\n');
}
