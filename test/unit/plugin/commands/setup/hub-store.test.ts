import { expect, test } from 'vitest';
import { renderHub } from '../../../../../plugin/commands/setup/hub-manifests.ts';
import { checkInitFlags, mergeInitSettings } from '../../../../../plugin/commands/setup/hub-settings.ts';
import { settingsData } from '../../../../../plugin/commands/setup/manifests.ts';
import { defaultStoreSize, readStoreCredentials } from '../../../../../shared/api/store-settings.ts';
import { encodeSecret } from '../../../../../shared/kube/secrets.ts';
import { refusal } from '../../../support/refusal.ts';

const image = 'a';
const sizes = { history: '72h', storeSize: '4Gi' };
const bucket = { store: 's3://logs/fed', storeEndpoint: 'http://s3', storeRegion: 'eu', storeSecret: 'keys' };
const settle = (stored: object, flags: object) =>
  settingsData(mergeInitSettings({ image, ...stored }, checkInitFlags(flags)));

test.each([
  [{ ...sizes, ...bucket }, {}, { ...sizes, ...bucket }],
  [{}, { ...bucket, store: 's3://logs/fed/', storeEndpoint: 'http://s3/' }, bucket],
  [bucket, { storeRegion: 'us' }, { ...bucket, storeRegion: 'us' }],
  [bucket, { storeSecret: '' }, { ...bucket, storeSecret: undefined }],
  [{ ...sizes, ...bucket }, { store: 'directory' }, sizes],
  [bucket, { store: '', history: '0' }, { history: '0' }],
])('%j with the flags %j is %j', (stored, flags, settings) => {
  expect(settle(stored, flags)).toEqual({ image, ...settings });
});

test.each([
  [{ store: 's3://me:hunter2@logs' }, /no credentials/],
  [{ store: 's3://me:hunter2/x@logs' }, /no credentials/],
  [{ store: 'https://me:hunter2@s3/logs' }, /takes s3:/],
  [{ store: 's3://' }, /bucket's name/],
  [{ store: 's3://s3.example.com:9000/logs' }, /--store-endpoint/],
  [{ store: 's3://logs/a/../b' }, /prefix/],
  [{ store: 's3://logs/a?key=hunter2' }, /prefix/],
  [{ ...bucket, storeEndpoint: 's3.example.com:9000' }, /http or https URL/],
  [{ ...bucket, storeEndpoint: 'https://me:hunter2@s3' }, /no user, password/],
  [{ ...bucket, storeRegion: 'eu west' }, /not a region/],
  [{ ...bucket, storeSecret: 'AKIA:hunter2' }, /name of a Secret/],
  [{ storeEndpoint: 'http://s3' }, /--store-endpoint is for a bucket/],
  [{ store: 'directory', storeSecret: 'keys' }, /--store-secret is for a bucket/],
  [{ storeSize: '0' }, /above zero/],
  [{ storeSize: '4' }, /minimum of 1Mi; give a unit/],
  [{ storeSize: '1GB' }, /like 1Gi/],
  [{ history: '24' }, /not a duration/],
])('%j is refused, and no password is repeated', (flags, message) => {
  expect(() => settle({}, flags)).toThrow(refusal(message));
  expect(() => settle({}, flags)).not.toThrow('hunter2');
});

test('credentials made from files with a BOM or line endings work, and an empty one is named', () => {
  const data = { AWS_ACCESS_KEY_ID: '\ufeffid\r\n', AWS_SECRET_ACCESS_KEY: 'key\n' };
  expect(readStoreCredentials('keys', encodeSecret(data))).toEqual({
    accessKeyId: 'id',
    secretAccessKey: 'key',
  });
  expect(() => readStoreCredentials('keys', encodeSecret({ ...data, AWS_SECRET_ACCESS_KEY: '\n' }))).toThrow(
    refusal(/fed-system\/keys has no AWS_SECRET_ACCESS_KEY/),
  );
});

test("credentials that Windows PowerShell's > saved as UTF-16 work", () => {
  const [id, key] = ['id', 'key'].map((text) =>
    Buffer.from(`\ufeff${text}\r\n`, 'utf16le').toString('base64'),
  );
  expect(readStoreCredentials('keys', { AWS_ACCESS_KEY_ID: id!, AWS_SECRET_ACCESS_KEY: key! })).toEqual({
    accessKeyId: 'id',
    secretAccessKey: 'key',
  });
});

test('a whole credentials file in place of a key is refused, and not repeated', () => {
  const file = 'Access key ID,Secret access key\r\nid,hunter2\r\n';
  const read = () =>
    readStoreCredentials('keys', encodeSecret({ AWS_ACCESS_KEY_ID: file, AWS_SECRET_ACCESS_KEY: file }));
  expect(read).toThrow(refusal(/AWS_ACCESS_KEY_ID in the Secret fed-system\/keys has several lines/));
  expect(read).not.toThrow('hunter2');
});

test.each([
  [undefined, '3Gi'],
  [defaultStoreSize, '3Gi'],
  ['10Mi', '2Gi'],
  ['20G', '39Gi'],
])('a store of %s gets a volume of %s, and its pod is told that size', (storeSize, sizeLimit) => {
  const { spec } = renderHub({ image, storeSize }).deployment.spec.template;
  expect(spec.volumes).toEqual([{ name: 'data', emptyDir: { sizeLimit } }]);
  expect(spec.containers[0].env).toContainEqual({
    name: 'FED_STORE_SIZE',
    value: storeSize ?? defaultStoreSize,
  });
});
