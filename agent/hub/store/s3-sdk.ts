/** What the hub uses of the SDK. Only `import()` may load this, so that a hub with no bucket does not pay for it. */
export {
  DeleteObjectCommand,
  GetObjectCommand,
  ListObjectsV2Command,
  PutObjectCommand,
  S3Client,
} from '@aws-sdk/client-s3';
