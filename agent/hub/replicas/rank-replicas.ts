import { hash } from 'node:crypto';

/**
 * Replicas in the order of their claim on a key: the first owns it, and the second would next. The order of two
 * replicas depends on no other, so a replica that comes or goes moves only the keys that it gains or had.
 */
export function rankReplicas<R extends { name: string }>(replicas: readonly R[], key: string): R[] {
  return replicas
    .map((replica) => ({ replica, score: hash('sha256', `${replica.name}\n${key}`) }))
    .sort((a, b) => (a.score < b.score ? 1 : -1))
    .map(({ replica }) => replica);
}
