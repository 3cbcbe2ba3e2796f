const quantity = /^([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)(?:([KMGTPE])i|([numkMGTPE]))?$/;
const exponents: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };

/** Reads a number or a quantity such as `250m` or `2Gi`, and returns undefined for other text. */
export function parseQuantity(text: string): number | undefined {
  const [, digits, binary, decimal = ''] = quantity.exec(text) ?? [];
  if (digits === undefined) return undefined;
  if (binary) return Number(digits) * 1024 ** ('KMGTPE'.indexOf(binary) + 1);
  const exponent = exponents[decimal] ?? 0;
  // Multiplying by 0.001 would make 700m more than 0.7.
  return exponent < 0 ? Number(digits) / 10 ** -exponent : Number(digits) * 10 ** exponent;
}

/** No real quantity comes near this, and a huge power would take long to compute. */
const maxExponent = 100;

/** Reads a quantity exactly, in billionths. Like Kubernetes, it rounds a finer one away from zero. */
export function parseNanos(text: string): bigint | undefined {
  const [, digits, binary, decimal = ''] = quantity.exec(text) ?? [];
  if (digits === undefined) return undefined;
  const [mantissa = '', power = '0'] = digits.replace(/^[-+]/, '').split(/e/i);
  const [whole = '', fraction = ''] = mantissa.split('.');
  const exponent = 9 + (exponents[decimal] ?? 0) + Number(power) - fraction.length;
  if (Math.abs(exponent) > maxExponent) return undefined;
  const value = BigInt(whole + fraction) * 1024n ** BigInt(binary ? 'KMGTPE'.indexOf(binary) + 1 : 0);
  const scale = 10n ** BigInt(Math.abs(exponent));
  const size = exponent < 0 ? divideUp(value, scale) : value * scale;
  return digits.startsWith('-') ? -size : size;
}

export const divideUp = (value: bigint, unit: bigint): bigint => (value + unit - 1n) / unit;
