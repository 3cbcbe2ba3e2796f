import { parseArgs } from 'node:util';
import manifest from '../../package.json' with { type: 'json' };

export interface Options {
  /** The folder that users will download from. */
  baseUrl: string;
  /** The folder that holds the releases of Node.js. */
  nodeUrl: string;
  /** Where the image will be published, which makes it the default. Only a tagged release has one. */
  image?: string;
}

const usage =
  'run `npm run release -- --base-url URL`, with the URL of the folder that users will download from';
const imageName = /^[a-z\d][a-z\d.-]*(:\d+)?(\/[a-z\d]+((\.|__?|-+)[a-z\d]+)*)+$/;

export function readOptions(): Options {
  const text = { type: 'string' } as const;
  const { values } = parseArgs({ options: { 'base-url': text, tag: text, image: text } });
  if (!values['base-url']) throw new Error(`--base-url is missing; ${usage}`);
  const mirror = process.env.NODEJS_ORG_MIRROR || 'https://nodejs.org/dist';
  return {
    baseUrl: checkFolder(values['base-url'], '--base-url', usage),
    nodeUrl: checkFolder(mirror, 'NODEJS_ORG_MIRROR', 'unset it to use the official site'),
    image: checkTagged(values),
  };
}

/** The URL is printed or published, and file names go at its end. */
function checkFolder(text: string, source: string, advice: string): string {
  const url = URL.parse(text);
  if (!url || !/^https?:$/.test(url.protocol) || url.href !== url.origin + url.pathname) {
    throw new Error(`${source} must be an http or https URL with no login, query or fragment; ${advice}`);
  }
  return url.href.replace(/\/*$/, '/');
}

function checkTagged({ tag, image }: { tag?: string; image?: string }): string | undefined {
  const { name, version } = manifest;
  if (tag === undefined && image === undefined) return undefined;
  if (tag === undefined || image === undefined)
    throw new Error('only a tagged release has a default image; give both --tag and --image, or neither');
  if (tag !== `v${version}`) {
    throw new Error(
      `the tag ${JSON.stringify(tag)} does not match version ${version} in package.json; set the version, or use the tag v${version}`,
    );
  }
  if (!imageName.test(image))
    throw new Error(`--image takes a lower-case name with no tag, like registry.example.com/${name}`);
  return `${image}:${version}`;
}
