/** `--image`: whether a workload asks for an image, and whether its pods have it yet. */
import {
  countAt,
  groupKindOfLive,
  inProgress,
  listAt,
  type LiveObject,
  type Readiness,
  textAt,
  valueAt,
} from '../../../shared/kube/live-object.ts';
import { runsOldPods, workloadRules } from '../../../shared/kube/workload-readiness.ts';
import { refuse } from '../../cli/input.ts';

/** An image's name with the defaults of a container runtime filled in. */
interface Reference {
  repository: string;
  tag?: string;
  digest?: string;
}

export interface WantedImage extends Reference {
  text: string;
  container?: string;
}

export function parseImage(asked: string): WantedImage {
  const [, container, text = ''] = /^(?:([-a-z0-9]+)=)?(.*)$/s.exec(asked) ?? [];
  const reference = parseReference(text);
  if (reference) return { ...reference, text, container };
  refuse(
    `--image: "${asked}" is not an image; write it like registry.example/app:2 or app=registry.example/app:2`,
  );
}

function parseReference(text: string): Reference | undefined {
  const [, name, tag, digest] =
    /^((?:[-\w.]+:\d+\/)?[-\w.]+(?:\/[-\w.]+)*)(?::(\w[-\w.]*))?(?:@([-\w.+]+:[\da-f]{32,}))?$/.exec(text) ??
    [];
  if (!name) return undefined;
  const [first = '', ...rest] = name.split('/');
  const hasHost = rest.length > 0 && (/[.:]/.test(first) || first === 'localhost');
  const host = hasHost && first !== 'index.docker.io' ? first : 'docker.io';
  const path = hasHost ? rest : [first, ...rest];
  if (host === 'docker.io' && path.length === 1) path.unshift('library');
  return { repository: [host, ...path].join('/'), tag: tag ?? (digest ? undefined : 'latest'), digest };
}

/** A runtime ignores the tag beside a digest, so a wanted digest decides alone. */
function isImage(text: string, wanted: Reference): boolean {
  const { repository, tag, digest } = parseReference(text) ?? {};
  return repository === wanted.repository && (wanted.digest ? digest === wanted.digest : tag === wanted.tag);
}

function containersOf(object: LiveObject): { name: string; image: string }[] {
  const kind = groupKindOfLive(object);
  if (kind !== 'CronJob.batch' && !workloadRules.has(kind)) {
    const what = textAt(object, 'kind');
    refuse(`--image cannot tell which pods a ${what} runs; wait for its pods instead, with pods -l SELECTOR`);
  }
  const owner = kind === 'CronJob.batch' ? valueAt(object.spec, 'jobTemplate', 'spec') : object.spec;
  const spec = kind === 'Pod.' ? owner : valueAt(owner, 'template', 'spec');
  return [...listAt(spec, 'containers'), ...listAt(spec, 'initContainers')].map((container) => ({
    name: textAt(container, 'name'),
    image: textAt(container, 'image'),
  }));
}

/**
 * Returns what the spec still lacks. Every container of a wanted repository must have a wanted image, or an init
 * container on the new version would vouch for a main one on the old. Sidecars of other repositories do not count.
 */
export function checkImages(object: LiveObject, images: WantedImage[]): Readiness | undefined {
  const containers = containersOf(object);
  for (const wanted of images) {
    const meant = containers.filter(({ name, image }) =>
      wanted.container ? name === wanted.container : parseReference(image)?.repository === wanted.repository,
    );
    if (meant.length === 0) {
      const what = wanted.container ? `no container ${wanted.container}` : `no ${wanted.text}`;
      const has = containers.map(({ name, image }) => `${name}=${image}`).join(', ');
      return inProgress('OtherImage', `it has ${what}, only ${has}`);
    }
    const other = meant.some(({ image }) => isImage(image, wanted))
      ? meant.find((container) => !images.some((each) => fits(container, each)))
      : meant[0];
    if (other)
      return inProgress('OtherImage', `container ${other.name} has ${other.image}, not ${wanted.text}`);
  }
  return undefined;
}

const fits = ({ name, image }: { name: string; image: string }, wanted: WantedImage): boolean =>
  (wanted.container ?? name) === name && isImage(image, wanted);

/** Returns what still runs from before the spec got its images. */
export function checkPodsReplaced(object: LiveObject, images: WantedImage[]): Readiness | undefined {
  if (runsOldPods(object)) return inProgress('OldPods', 'pods of an earlier template may still be running');
  if (countAt(object.status, 'terminatingReplicas'))
    return inProgress('OldPods', 'some pods have yet to stop');
  // A runtime may report any of an image's names, so its word counts only for a pod whose spec may have been edited.
  if (groupKindOfLive(object) !== 'Pod.' || countAt(object.metadata, 'generation') === 1) return undefined;
  const statuses = ['containerStatuses', 'initContainerStatuses'].flatMap((key) =>
    listAt(object.status, key),
  );
  for (const container of containersOf(object)) {
    const wanted = images.find((each) => fits(container, each));
    const status = statuses.find((each) => textAt(each, 'name') === container.name);
    if (!wanted || !status) continue;
    const [image, id] = [textAt(status, 'image'), textAt(status, 'imageID')];
    const digest = parseReference(container.image)?.digest;
    if (!isImage(image, wanted) && !(digest && id.endsWith(digest)))
      return inProgress('OldPods', `container ${container.name} still runs ${image}`);
  }
  return undefined;
}
