import { readFileSync } from 'node:fs';
import { FedError } from '../../shared/fed-error.ts';

/** The file of `-o custom-columns-file` or `-o jsonpath-file`, with Unix line ends. */
export function readFormatFile(file: string): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(file)).replaceAll(/\r\n?/g, '\n');
  } catch (cause) {
    const { message } = FedError.from(cause);
    throw new FedError('Usage', `cannot read ${file}: ${message}; give the path of a UTF-8 text file`, {
      cause,
    });
  }
}
