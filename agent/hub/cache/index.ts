import {
  defaultCacheSize,
  defaultRemember,
  type HubSettings,
  parseCacheSize,
  parseRemember,
  type Remembered,
} from '../../../shared/api/settings.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { Notifier } from '../../../shared/base/notifier.ts';
import type { Runtime } from '../../../shared/base/runtime.ts';
import type { Settings } from '../config/index.ts';
import { ListCache } from './list-cache.ts';

/** The last-known data of the whole fleet, and which resources it is to hold. */
export class LastKnownCache {
  readonly shelf = new ListCache(parseCacheSize(defaultCacheSize));
  /** Notified when `remembered` is replaced. */
  readonly changes = new Notifier();
  remembered: Remembered[] = [];

  readonly #flags: HubSettings;

  /** The hub's own flags win over what `init` stored. A bad one throws. */
  constructor(flags: HubSettings) {
    this.#flags = flags;
    this.#configure({});
  }

  follow(settings: Settings, { log, signal }: Runtime): void {
    settings.changes.listen(() => {
      try {
        this.#configure(settings.current);
      } catch (error) {
        log.error(`the stored settings are ignored: ${FedError.from(error).message}`);
      }
    }, signal);
  }

  #configure({ remember, cacheSize }: HubSettings): void {
    const remembered = parseRemember(this.#flags.remember || remember || defaultRemember);
    const maxBytes = parseCacheSize(this.#flags.cacheSize || cacheSize || defaultCacheSize);
    if (maxBytes === this.shelf.maxBytes && JSON.stringify(remembered) === JSON.stringify(this.remembered))
      return;
    this.shelf.resize(maxBytes);
    this.remembered = remembered;
    this.changes.notify();
  }
}
