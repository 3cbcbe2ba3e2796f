import { type KeyObject, randomUUID } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { SignJWT } from 'jose';
import type { Clock } from '../../../shared/base/runtime.ts';
import { version } from '../../../shared/base/version.ts';
import { protocols } from '../../../shared/tunnel/frame.ts';
import {
  type Claims,
  hubTimeHeader,
  tokenAlgorithm,
  tokenAudience,
  tokenLifeSeconds,
} from '../../../shared/tunnel/messages.ts';
import { publicKeyOf } from '../local/keyring.ts';

/** A token is reused for most of its life, since each new one costs the hub a signature check. */
const reuseMs = 0.8 * tokenLifeSeconds * 1000;

/** Signs the agent's short-lived tokens. They are timed by the hub's clock, so the node's may be wrong. */
export class Identity {
  readonly #claims: Claims;
  #key: KeyObject;
  readonly #clock: Clock;
  /** The hub's wall clock minus our monotonic one. */
  #offsetMs: number;
  #knowsHubTime = false;
  #cached: { token: Promise<string>; signedAt: number } | undefined;

  constructor(claims: Omit<Claims, 'agent' | 'version'>, key: KeyObject, clock: Clock) {
    this.#claims = { agent: randomUUID(), version, ...claims };
    this.#key = key;
    this.#clock = clock;
    this.#offsetMs = Date.now() - clock.now();
  }

  get publicKey(): string {
    return publicKeyOf(this.#key);
  }

  useKey(key: KeyObject): void {
    if (key !== this.#key) this.#cached = undefined;
    this.#key = key;
  }

  observeHubTime(headers: IncomingHttpHeaders): void {
    const hubTime = Number(headers[hubTimeHeader]);
    if (!Number.isFinite(hubTime)) return;
    this.#offsetMs = hubTime - this.#clock.now();
    this.#knowsHubTime = true;
  }

  /** How far the node's clock is ahead of the hub's. It is undefined until the hub has answered. */
  get clockSkewMs(): number | undefined {
    return this.#knowsHubTime ? Date.now() - this.#clock.now() - this.#offsetMs : undefined;
  }

  async authorization(): Promise<string> {
    const now = this.#clock.now() + this.#offsetMs;
    if (!this.#cached || Math.abs(now - this.#cached.signedAt) > reuseMs)
      this.#cached = { token: this.proofBy(this.#key), signedAt: now };
    return await this.#cached.token;
  }

  /** Returns an `Authorization` header that this key has signed. */
  async proofBy(key: KeyObject): Promise<string> {
    const seconds = Math.floor((this.#clock.now() + this.#offsetMs) / 1000);
    const token = await new SignJWT({ ...this.#claims, protocols })
      .setProtectedHeader({ alg: tokenAlgorithm })
      .setAudience(tokenAudience)
      .setIssuedAt(seconds)
      .setExpirationTime(seconds + tokenLifeSeconds)
      .sign(key);
    return `Bearer ${token}`;
  }
}
