export type Row = [header: string, cell: string][];

/**
 * The rows of every table in some output. Cells are cut where the headers start, so a cell that is out of line
 * is read wrongly. Ages become `<age>`, as they move on between two commands.
 */
export function readTables(output: string): Row[] {
  return output.split('\n\n').flatMap((table) => {
    const [head = '', ...lines] = table.trimEnd().split('\n');
    const headers = [...head.matchAll(/\S+( \S+)*/g)];
    return lines.map((line) =>
      headers.map(({ 0: header, index }, column): Row[number] => {
        const cell = line.slice(index, headers[column + 1]?.index).trimEnd();
        return [header, header === 'AGE' ? cell.replace(/^(\d+[smh])+$/, '<age>') : cell];
      }),
    );
  });
}
