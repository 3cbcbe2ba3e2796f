import { isDeepStrictEqual } from 'node:util';
import type { BucketSettings, StoreCredentials } from '../../../shared/api/store-settings.ts';
import { FedError, ignoreNotFound } from '../../../shared/base/errors.ts';
import { countAt, textAt } from '../../../shared/kube/live-object.ts';
import { type Bucket, type BucketFile, checkName, isFileName, isNamePart } from './bucket.ts';
import type * as Sdk from './s3-sdk.ts';

export interface S3Access {
  /** Without these, the SDK looks for the pod's cloud identity. */
  credentials?: StoreCredentials;
  /** The roots to trust for the endpoint, in PEM, in place of the public ones. */
  ca?: string;
}

/** An idle connection is closed after this long, before a NAT gateway would drop it unseen. */
const idleMs = 60_000;
/** What Ceph and MinIO answer when a quota or a disk is used up. */
const fullCodes = /^(QuotaExceeded|XMinioStorageFull|XMinioAdminBucketQuotaExceeded)$/;

/** Only codes are passed on, because a server's own words may repeat an access key or a signed request. */
function describeFailure(error: unknown): string {
  const status = countAt(error, '$metadata', 'httpStatusCode');
  const name = error instanceof Error ? error.name : '';
  if (name === 'CredentialsProviderError')
    return 'the pod has no cloud identity that works, and no --store-secret is set';
  const code = [textAt(error, 'code'), name].find((text) => /^(?!Error$|Unknown)[A-Za-z_]{1,50}$/.test(text));
  if (status === undefined) return code ?? 'the request failed';
  return code ? `${code} (HTTP ${status})` : `HTTP ${status}`;
}

/** A bucket of any service that speaks S3. */
export class S3Bucket implements Bucket {
  readonly kind = 's3';
  readonly location: string;

  readonly #settings: BucketSettings;
  readonly #access: { read(): Promise<S3Access>; close?(): void };
  #open: { client: Sdk.S3Client; access: S3Access } | undefined;

  /** `access.read` is called before each request, so that new credentials take effect at once. */
  constructor(settings: BucketSettings, access: { read(): Promise<S3Access>; close?(): void }) {
    this.location = `s3://${settings.bucket}/${settings.prefix}`.replace(/\/$/, '');
    this.#settings = settings;
    this.#access = access;
  }

  async put(name: string, data: Uint8Array, abortSignal: AbortSignal): Promise<void> {
    const input = { ...this.#objectOf(name), Body: data };
    await this.#call('write to', (sdk, client) =>
      client.send(new sdk.PutObjectCommand(input), { abortSignal }),
    );
  }

  async get(name: string, abortSignal: AbortSignal): Promise<Buffer> {
    const input = this.#objectOf(name);
    return await this.#call('read from', async (sdk, client) => {
      const { Body } = await client.send(new sdk.GetObjectCommand(input), { abortSignal });
      const data = (await Body?.transformToByteArray()) ?? new Uint8Array();
      return Buffer.from(data.buffer, data.byteOffset, data.length);
    });
  }

  async *list(folder: string | undefined, abortSignal: AbortSignal): AsyncGenerator<BucketFile[]> {
    const { bucket, prefix } = this.#settings;
    const Prefix = folder === undefined ? prefix : `${prefix}${checkName(folder, isNamePart)}/`;
    for (let token: string | undefined; ;) {
      const input = { Bucket: bucket, Prefix, ContinuationToken: token };
      const page = await this.#call('list', (sdk, client) =>
        client.send(new sdk.ListObjectsV2Command(input), { abortSignal }),
      );
      const { Contents = [], IsTruncated, NextContinuationToken: next } = page;
      // The SDK takes any page of a web server for an empty listing, which would be a wrong success.
      if ((IsTruncated ?? page.Name) === undefined || (IsTruncated && (!next || next === token)))
        throw new FedError('Unavailable', `cannot list ${this.location}: the answer is not an S3 listing`);
      yield Contents.map(({ Key = '', Size = 0 }) => ({
        name: Key.slice(prefix.length),
        bytes: Size,
      })).filter(({ name }) => isFileName(name));
      if (!IsTruncated) return;
      token = next;
    }
  }

  async delete(name: string, abortSignal: AbortSignal): Promise<void> {
    const input = this.#objectOf(name);
    // Unlike AWS, Google's service refuses to delete what is absent.
    await ignoreNotFound(
      this.#call('delete from', (sdk, client) =>
        client.send(new sdk.DeleteObjectCommand(input), { abortSignal }),
      ),
    );
  }

  close(): void {
    this.#open?.client.destroy();
    this.#access.close?.();
  }

  #objectOf(name: string): { Bucket: string; Key: string } {
    return { Bucket: this.#settings.bucket, Key: this.#settings.prefix + checkName(name) };
  }

  async #call<T>(action: string, call: (sdk: typeof Sdk, client: Sdk.S3Client) => Promise<T>): Promise<T> {
    const failed = `cannot ${action} ${this.location}`;
    const access = await this.#access.read().catch((error: unknown) => {
      throw new FedError('Unavailable', `${failed}: ${FedError.from(error).message}`);
    });
    try {
      const sdk = await import('./s3-sdk.ts');
      // A former client finishes its requests, and its idle connections time out.
      if (!this.#open || !isDeepStrictEqual(this.#open.access, access))
        this.#open = { client: this.#connect(sdk, access), access };
      return await call(sdk, this.#open.client);
    } catch (error) {
      const name = error instanceof Error ? error.name : '';
      const isFull = fullCodes.test(name) || countAt(error, '$metadata', 'httpStatusCode') === 507;
      const code = name === 'NoSuchKey' ? 'NotFound' : isFull ? 'TooLarge' : 'Unavailable';
      throw new FedError(code, `${failed}: ${describeFailure(error)}`);
    }
  }

  #connect(sdk: typeof Sdk, { credentials, ca }: S3Access): Sdk.S3Client {
    const { endpoint, region } = this.#settings;
    // A hub's log is JSON lines, and the release decides which SDK runs on which Node.js.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
    return new sdk.S3Client({
      endpoint,
      // Other services rarely have a host name for each bucket.
      forcePathStyle: endpoint !== undefined,
      region: region ?? (process.env.AWS_REGION || process.env.AWS_DEFAULT_REGION || 'us-east-1'),
      followRegionRedirects: endpoint === undefined,
      // The SDK writes into the object that it is given.
      credentials: credentials && { ...credentials },
      // Many services refuse the SDK's default checksums, and each file has its own.
      requestChecksumCalculation: 'WHEN_REQUIRED',
      responseChecksumValidation: 'WHEN_REQUIRED',
      // Some proxies never answer `Expect: 100-continue`.
      expectContinueHeader: false,
      requestHandler: { httpAgent: { timeout: idleMs }, httpsAgent: { timeout: idleMs, ca } },
    });
  }
}
