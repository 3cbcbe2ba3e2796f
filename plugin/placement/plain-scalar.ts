const isTrue = /^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const isFalse = /^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const integer = /^([-+]?)(0x[\da-f]+|0b[01]+|0o?[0-7]+|0|[1-9]\d*)$/i;
const float = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;

/**
 * What an unquoted YAML scalar means to kubectl. That is neither version of YAML: `no` and `0644` are as in 1.1,
 * while dates and `1:30` stay text. An integer that a double would round is a `bigint`.
 */
export function plainScalar(text: string): string | number | bigint | boolean | null {
  if (/^(|~|null|Null|NULL)$/.test(text)) return null;
  if (isTrue.test(text) || isFalse.test(text)) return isTrue.test(text);
  if (/^([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$/.test(text)) return NaN;
  if (!/^([-+\d]|\.\d)/.test(text)) return text;
  const bare = text.replaceAll('_', '');
  const [, sign, digits] = integer.exec(bare) ?? [];
  if (digits !== undefined) {
    const value = BigInt(digits.replace(/^0(?=\d)/, '0o')) * (sign === '-' ? -1n : 1n);
    return Number.isSafeInteger(Number(value)) || BigInt.asIntN(64, value) !== value ? Number(value) : value;
  }
  return float.test(bare) && Number.isFinite(Number(bare)) ? Number(bare) : text;
}

/** The text that kubectl makes of a key. It prints a float as Go's `%g` does, to the precision of 32 bits. */
export function keyText(key: string | number | bigint | boolean, written: string): string {
  if (typeof key !== 'number' || integer.test(written.replaceAll('_', ''))) return String(key);
  const single = Math.fround(key);
  const candidates = Array.from({ length: 9 }, (_, index) => Number(single.toPrecision(index + 1)));
  const shortest = candidates.find((each) => Math.fround(each) === single) ?? single;
  const size = Math.abs(shortest);
  if (size === 0 || (size >= 1e-4 && size < 1e6)) return String(shortest);
  return shortest.toExponential().replace(/(?<=e[-+])\d$/, '0$&');
}
