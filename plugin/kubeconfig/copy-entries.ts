import { dirname, resolve, sep } from 'node:path';
import type { ConnectionFlags } from '../../shared/kubeconfig/resolve-context.ts';
import type { Section } from '../../shared/kubeconfig/section.ts';

type Fields = Record<string, unknown>;

export interface CopiedEntries {
  cluster: Fields;
  user: Fields;
}

/**
 * The control plane's entries, for a file that may be saved anywhere: flags are applied and paths are absolute.
 * Files are not read, so a token or certificate that rotates keeps working.
 */
export function copyEntries(
  entries: { cluster: Section; user: Section },
  flags: ConnectionFlags,
): CopiedEntries {
  return { cluster: copyCluster(entries.cluster, flags), user: copyUser(entries.user, flags) };
}

function copyCluster(cluster: Section, flags: ConnectionFlags): Fields {
  const ownTrust = flags.certificateAuthority || flags.insecureSkipTlsVerify;
  const insecure = ownTrust ? flags.insecureSkipTlsVerify : cluster.flag('insecure-skip-tls-verify');
  return {
    ...fieldsOf(cluster),
    ...pem(cluster, 'certificate-authority', flags.certificateAuthority),
    ...(insecure && { 'certificate-authority': undefined, 'certificate-authority-data': undefined }),
    'insecure-skip-tls-verify': insecure || undefined,
    'disable-compression': cluster.flag('disable-compression') || undefined,
    'tls-server-name': flags.tlsServerName || (flags.server ? undefined : cluster.text('tls-server-name')),
  };
}

function copyUser(user: Section, flags: ConnectionFlags): Fields {
  return {
    ...fieldsOf(user),
    ...pem(user, 'client-certificate', flags.clientCertificate),
    ...pem(user, 'client-key', flags.clientKey),
    tokenFile: pathIn(user, 'tokenFile'),
    exec: user.raw('exec') && copyExec(user.section('exec')),
    ...(flags.token && {
      token: flags.token,
      tokenFile: undefined,
      username: undefined,
      password: undefined,
      'auth-provider': undefined,
    }),
    ...(flags.as && { as: flags.as }),
    ...(flags.asUid && { 'as-uid': flags.asUid }),
    ...(flags.asGroup?.length && { 'as-groups': flags.asGroup }),
  };
}

function copyExec(exec: Section): Fields {
  const command = exec.text('command') ?? '';
  return {
    ...fieldsOf(exec),
    // A bare name is looked up on the PATH.
    command: command.includes('/') || command.includes(sep) ? pathIn(exec, 'command') : command,
    provideClusterInfo: exec.flag('provideClusterInfo') || undefined,
  };
}

function pem(entry: Section, field: string, flag: string | undefined): Fields {
  return flag ? { [field]: resolve(flag), [`${field}-data`]: undefined } : { [field]: pathIn(entry, field) };
}

function pathIn(entry: Section, field: string): string | undefined {
  const path = entry.text(field);
  return path && resolve(dirname(entry.file), path);
}

function fieldsOf(entry: Section): Fields {
  return Object.fromEntries(entry.keys.map((key) => [key, entry.raw(key)]));
}
