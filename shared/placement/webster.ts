export interface Party {
  weight: number;
  /** The seats that the party already has, and keeps. */
  held: number;
}

/**
 * Hands out seats by the Webster (Sainte-Laguë) method until the parties have `total` together. A tie goes to the
 * party with fewer seats, and then to the earlier one. A party with no weight gets none.
 */
export function webster(total: number, parties: Party[]): number[] {
  const rows = headStart(total, parties);
  const open = rows.filter(({ weight }) => weight > 0);
  for (let left = total - seatsOf(rows); left > 0 && open.length > 0; left--) {
    const next = open.reduce((best, row) => {
      const lead = row.weight * (2 * best.held + 1) - best.weight * (2 * row.held + 1);
      return lead > 0 || (lead === 0 && row.held < best.held) ? row : best;
    });
    next.held++;
  }
  return rows.map(({ held }) => held);
}

const seatsOf = (parties: Party[]): number => parties.reduce((sum, { held }) => sum + held, 0);

/** Assigns all but each party's last seat or two by bisection, so that a billion replicas take no longer than ten. */
function headStart(total: number, parties: Party[]): Party[] {
  const at = (seatsPerWeight: number, spare: number): Party[] =>
    parties.map(({ weight, held }) => ({
      weight,
      held: Math.max(held, Math.round(weight * seatsPerWeight) - spare),
    }));
  let low = 0;
  for (let step = total; step * Math.max(...parties.map(({ weight }) => weight)) > 0.25; step /= 2) {
    if (seatsOf(at(low + step, 0)) <= total) low += step;
  }
  return at(low, 1);
}
