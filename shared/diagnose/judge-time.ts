import { formatAge } from '../time/format-age.ts';
import type { Check, Hop } from './check.ts';
import { failed, passed, warned } from './outcome.ts';

/** Far above what a slow answer can add to the measurement. */
const maxSkewMs = 30_000;
/** Certificates that renew themselves do so a month ahead, so this much left means that renewal has failed. */
const expiryWarningMs = 14 * 86_400_000;

/** `skewMs` is how far the clock of `whose` is ahead of that of `other`. */
export function judgeClock(hop: Hop, skewMs: number, whose: string, other: string): Check {
  const subject = { id: 'clock', hop } as const;
  if (Math.abs(skewMs) <= maxSkewMs) return passed(subject, `${whose} clock agrees with ${other}`);
  const gap = formatAge(Math.round(Math.abs(skewMs) / 1000) * 1000);
  return warned(
    subject,
    'ClockSkew',
    `${whose} clock is ${gap} ${skewMs > 0 ? 'ahead of' : 'behind'} ${other}`,
  );
}

export function judgeExpiry(hop: Hop, leftMs: number, certificate: string): Check {
  const subject = { id: 'certificate', hop } as const;
  if (leftMs <= 0)
    return failed(subject, 'CertificateExpiring', `${certificate} expired ${formatAge(-leftMs)} ago`);
  const message = `${certificate} expires in ${formatAge(leftMs)}`;
  return leftMs < expiryWarningMs
    ? warned(subject, 'CertificateExpiring', message)
    : passed(subject, message);
}
