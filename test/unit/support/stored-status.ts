import { conditionsOf } from '../../../agent/hub/health/status.ts';

export const noHub = { reason: 'NoHub', message: 'stopped' } as const;
export const longAgo = '2020-01-01T00:00:00.000Z';

export function statusOf(state: string) {
  const verdict = { state, reason: state, message: 'as judged' };
  const conditions = conditionsOf(verdict, { heartbeat: true, tunnel: true }, [], longAgo);
  return { ...verdict, since: longAgo, owner: 'old', conditions, history: [{ ...verdict, at: longAgo }] };
}

export const summary = ({ state, reason, conditions, history }) =>
  `${state}/${reason} ${conditions.map(({ status }) => status[0]).join('')} ${history.map((change) => change.state)}`;
