export type Operator = '==' | '!=' | '<' | '<=' | '>' | '>=';

/** One move from a list of values to the next. `at` is its offset in the source, for errors. */
export type Step =
  | { type: 'field'; name: string }
  | { type: 'children' }
  | { type: 'descend' }
  | { type: 'literal'; value: string | number | bigint | boolean }
  | { type: 'index'; at: number; index: number }
  | { type: 'slice'; at: number; start: number; end: number | undefined; stride: number }
  | { type: 'union'; branches: Step[][] }
  | { type: 'filter'; at: number; left: Step[]; test?: { operator: Operator; right: Step[] } };
