import { FedError } from '../../shared/fed-error.ts';

/** Clusters given as operands, each of which may be a list. An empty name must not widen to the fleet. */
export function splitNames(operands: string[]): string[] {
  const names = operands.flatMap((operand) => operand.split(',')).map((name) => name.trim());
  if (names.includes(''))
    throw new FedError('Usage', "a cluster's name is empty; give one, or none for the whole fleet");
  return names;
}
