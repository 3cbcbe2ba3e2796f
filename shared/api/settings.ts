/** The data of the hub's ConfigMap, written by `init`. `join` inherits the URL and the image. */
export interface HubSettings {
  hubUrl?: string;
  image?: string;
  /** For `parseRemember` and `parseCacheSize`. */
  remember?: string;
  cacheSize?: string;
  /** For `parseMaxSession`. */
  maxSession?: string;
}

/** The data of the agent's ConfigMap, written by `join`. */
export interface AgentSettings {
  name: string;
  hubUrl: string;
  tunnelUrl?: string;
  /** Every CA that the agent trusts for those URLs, in PEM. */
  'ca.crt': string;
  httpsProxy?: string;
  interval?: string;
}
