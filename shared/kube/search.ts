/** Finds text in an object's name, labels, images and IP addresses. It never throws, whatever the object holds. */
import { isIP, isIPv6, SocketAddress } from 'node:net';
import { isRecord, type LiveObject, textAt, valueAt } from './live-object.ts';

export interface Match {
  field: 'name' | 'label' | 'image' | 'ip';
  value: string;
}

/** This fits an image with its registry, tag and digest. */
export const maxSearchLength = 512;

/** A pod's `hostIP` is left out, or a node's address would find every pod on it. */
const addressKey = /^(ip|address(es)?|(pod|cluster|external|loadBalancer)IPs?)$/;
/** These hold no image and no address of the object's own, and may hold anything else. */
const unsearchedKeys = new Set([
  'metadata',
  'data',
  'binaryData',
  'env',
  'hostIPs',
  'hostAliases',
  'conditions',
]);
/** The images in a CronJob are six objects deep. The limit keeps a hostile object from overflowing the stack. */
const maxDepth = 16;

/** An IPv6 address has many spellings, and a dual-stack server logs an IPv4 client as `::ffff:10.0.0.1`. */
const canonical = (address: string): string =>
  isIPv6(address)
    ? new SocketAddress({ address: address.replace(/%.*/, ''), family: 'ipv6' }).address.replace(
        /^::ffff:(?=\d+\.)/,
        '',
      )
    : address;

/** Case does not matter. Images and addresses are found by their keys at any depth, which suits custom resources too. */
export function compileSearch(text: string): (object: LiveObject) => Match[] {
  const wanted = text.toLowerCase();
  const has = (value: string): boolean => value.toLowerCase().includes(wanted);
  // 10.0.0.1 must not find 10.0.0.12.
  const address = isIP(wanted) ? canonical(wanted) : undefined;
  const hasAddress = address ? (value: string): boolean => canonical(value) === address : has;
  // Short text such as `db` occurs in many digests by chance.
  const wantsDigest = /sha256:|[0-9a-f]{12}/.test(wanted);
  const hasImage = wantsDigest ? has : (value: string): boolean => has(value.split('@', 1)[0] ?? '');

  return (object) => {
    const matches: Match[] = [];
    function add(field: Match['field'], value: string): void {
      if (!matches.some((match) => match.field === field && match.value === value))
        matches.push({ field, value });
    }
    function visit(value: unknown, key: string, depth: number): void {
      if (typeof value === 'string') {
        const isImage = key === 'image' || (key === 'imageID' && wantsDigest);
        if (isImage && hasImage(value)) add('image', value);
        else if (addressKey.test(key) && hasAddress(value) && isIP(value)) add('ip', value);
      } else if (depth > maxDepth || unsearchedKeys.has(key)) return;
      else if (Array.isArray(value)) for (const item of value) visit(item, key, depth + 1);
      else if (isRecord(value)) for (const inner in value) visit(value[inner], inner, depth + 1);
    }

    const name = textAt(object.metadata, 'name');
    if (has(name)) add('name', name);
    const labels = valueAt(object.metadata, 'labels');
    for (const key of isRecord(labels) ? Object.keys(labels) : []) {
      const label = `${key}=${textAt(labels, key)}`;
      if (has(label)) add('label', label);
    }
    visit(object, '', 0);
    return matches;
  };
}
