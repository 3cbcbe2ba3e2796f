import { dirname, resolve } from 'node:path';
import { execLogin } from './exec-login.ts';
import { basic, bearer, type Login } from './login.ts';
import { fileSource, pemSource, type Source } from './pem-source.ts';
import type { Section } from './section.ts';

export interface LoginFlags {
  token?: string;
  clientCertificate?: string;
  clientKey?: string;
}

/** As in kubectl, a token, password or certificate that is at hand keeps a login program from running. */
export function chooseLogin(
  user: Section,
  flags: LoginFlags,
  env: NodeJS.ProcessEnv,
  describeCluster: (ca: string | undefined) => object,
): Login {
  const readCert = pemSource(user, 'client-certificate', flags.clientCertificate);
  const readKey = readCert && pemSource(user, 'client-key', flags.clientKey);
  if (readCert && !readKey) throw user.error('client-certificate has no key; add client-key');
  const readHeader = staticHeader(user, flags.token) ?? providerHeader(user, env);
  if (!readHeader && !readCert && user.raw('exec'))
    return execLogin(user.section('exec'), env, describeCluster);
  return {
    identity: async () => ({
      cert: await readCert?.(),
      key: await readKey?.(),
      authorization: await readHeader?.(),
    }),
  };
}

function staticHeader(user: Section, flag: string | undefined): Source | undefined {
  if (flag) return async () => bearer(flag, '--token');
  const [token, tokenFile, username, password] = ['token', 'tokenFile', 'username', 'password'].map((key) =>
    user.text(key),
  );
  if ((token || tokenFile) && (username || password))
    throw user.error('a token and a password are both set; remove one');
  if (tokenFile) {
    const file = resolve(dirname(user.file), tokenFile);
    const read = fileSource(file, 'tokenFile', (problem) => user.error(problem));
    // The file is the newer of the two. The inline token serves while it is missing or empty.
    return async () =>
      bearer(
        await (token
          ? read().then(
              (text) => text.trim() || token,
              () => token,
            )
          : read()),
        file,
      );
  }
  if (token) return async () => bearer(token, user.file);
  if (!username) return undefined;
  return async () => basic(username, password);
}

function providerHeader(user: Section, env: NodeJS.ProcessEnv): Source | undefined {
  if (!user.raw('auth-provider')) return undefined;
  const provider = user.section('auth-provider');
  if (provider.text('name') !== 'oidc') {
    throw provider.error(
      `kubectl has dropped "${provider.text('name')}"; get a new kubeconfig from your cloud's CLI`,
    );
  }
  const config = provider.section('config');
  return async () => {
    const { oidcToken } = await import('./oidc-token.ts');
    return bearer(await oidcToken(config, env), user.file);
  };
}
