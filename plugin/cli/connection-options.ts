/** kubectl parses nothing for a plugin, so every command takes its connection flags itself. */
export const connectionOptions = {
  kubeconfig: { type: 'string', description: 'The kubeconfig file' },
  context: {
    type: 'string',
    description: "The control plane's context (default: $KUBECTL_FED_CONTEXT, then the current one)",
  },
  namespace: { type: 'string', short: 'n', description: 'The namespace, in every cluster' },
  cluster: { type: 'string', description: "The control plane's cluster entry in the kubeconfig" },
  user: { type: 'string', description: 'The user entry in the kubeconfig' },
  server: { type: 'string', short: 's', description: "The address of the control plane's API server" },
  token: { type: 'string', description: 'A bearer token to log in with' },
  certificateAuthority: { type: 'string', description: 'A file with the CA certificates to trust' },
  clientCertificate: { type: 'string', description: 'A certificate file to log in with' },
  clientKey: { type: 'string', description: "That certificate's key file" },
  tlsServerName: { type: 'string', description: "The name to expect in the server's certificate" },
  insecureSkipTlsVerify: { type: 'boolean', description: "Do not check the server's certificate" },
  as: { type: 'string', description: 'A user to impersonate' },
  asUid: { type: 'string', description: 'A UID to impersonate' },
  asGroup: { type: 'list', verbatim: true, description: 'A group to impersonate; repeat it for more' },
  requestTimeout: {
    type: 'string',
    description: 'How long the control plane may stay silent; 0 for no limit (default: 15s)',
  },
  cacheDir: { type: 'string', description: 'Accepted for kubectl aliases; nothing is cached on disk' },
} as const;

export type ConnectionOptions = typeof connectionOptions;
