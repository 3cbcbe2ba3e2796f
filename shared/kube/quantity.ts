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
