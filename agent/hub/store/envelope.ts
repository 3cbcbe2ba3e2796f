/**
 * The outside of every stored file:
 *
 *     "FEDS" | version (1 byte) | key ID (8) | salt (16) | ciphertext | GCM tag (16) | checksum (8)
 *
 * The checksum is the start of the SHA-256 of all that precedes it, and stays last in every version. It needs no key,
 * so it tells a damaged file from one of a later version or under another key. The header and the file's name are
 * authenticated, so a file cannot pass for another cluster's or another time's.
 */
import { createCipheriv, createDecipheriv, createHash, hkdfSync, randomBytes } from 'node:crypto';
import { type Key, keyBytes } from './keyring.ts';

const magic = Buffer.from('FEDS');
const version = 1;
const saltBytes = 16;
const headerBytes = magic.length + 1 + 8 + saltBytes;
const nonceBytes = 12;
const tagBytes = 16;
const checksumBytes = 8;

function checksumOf(parts: Uint8Array[]): Buffer {
  const hash = createHash('sha256');
  for (const part of parts) hash.update(part);
  return hash.digest().subarray(0, checksumBytes);
}

/** Each file has a key of its own. One key with random nonces is safe for only 2^32 files, which a large fleet reaches. */
function deriveKeyAndNonce({ secret }: Key, header: Buffer): [Buffer, Buffer] {
  const derived = Buffer.from(hkdfSync('sha256', secret, header, '', keyBytes + nonceBytes));
  return [derived.subarray(0, keyBytes), derived.subarray(keyBytes)];
}

export function seal(key: Key, name: string, plain: Uint8Array): Buffer {
  const header = Buffer.concat([
    magic,
    Buffer.of(version),
    Buffer.from(key.id, 'hex'),
    randomBytes(saltBytes),
  ]);
  const cipher = createCipheriv('aes-256-gcm', ...deriveKeyAndNonce(key, header)).setAAD(Buffer.from(name));
  const parts = [header, cipher.update(plain), cipher.final(), cipher.getAuthTag()];
  return Buffer.concat([...parts, checksumOf(parts)]);
}

/** `key` is the one that the name gives. */
export function unseal(key: Key, name: string, sealed: Buffer): Buffer | 'corrupt' | 'laterVersion' {
  const body = sealed.subarray(0, -checksumBytes);
  if (!checksumOf([body]).equals(sealed.subarray(-checksumBytes))) return 'corrupt';
  if ((body[magic.length] ?? 0) > version) return 'laterVersion';
  try {
    const decipher = createDecipheriv(
      'aes-256-gcm',
      ...deriveKeyAndNonce(key, body.subarray(0, headerBytes)),
      {
        authTagLength: tagBytes,
      },
    );
    decipher.setAAD(Buffer.from(name)).setAuthTag(body.subarray(-tagBytes));
    const plain = decipher.update(body.subarray(headerBytes, -tagBytes));
    decipher.final();
    return plain;
  } catch {
    return 'corrupt';
  }
}
