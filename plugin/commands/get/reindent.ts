/**
 * Prints a page's objects exactly as `jsonList` prints its items, but from bytes to bytes, which is three times as fast
 * as building and sorting them. It handles only compact JSON with ordinary keys, and checks all that it reads.
 */
import { parseJson } from '../../../shared/base/json.ts';
import { asItem, type Origin } from '../../../shared/fleet/rows.ts';
import type { ObjectMeta } from '../../../shared/kube/objects.ts';
import { indentJson } from '../../output/list.ts';

/**
 * Returns undefined for any page that it cannot handle, broken ones included, and the caller then parses that page.
 * It reuses `spare`, the memory of an earlier result, if that is large enough.
 */
export function reindentItems(page: Buffer, origin: Origin, spare?: ArrayBufferLike): Buffer | undefined {
  const room = page.length * maxGrowth;
  const isEnough = spare && spare.byteLength >= room;
  // The margin lets the next page reuse the buffer. Memory that is never written costs nothing.
  const output = isEnough ? Buffer.from(spare) : Buffer.allocUnsafeSlow(Math.ceil(room * 1.25));
  try {
    return new Reindenter(page, output, origin).items();
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}

const [newline, space, quote, comma, zero, nine, colon] = [0x0a, 0x20, 0x22, 0x2c, 0x30, 0x39, 0x3a];
const [openArray, backslash, closeArray, openObject, closeObject, tilde] = [
  0x5b, 0x5c, 0x5d, 0x7b, 0x7d, 0x7e,
];
const fourSpaces = 0x20202020;

/** Far below the depth at which the call stack overflows. */
const maxDepth = 100;
/** Indenting makes a usual page three times as long, and sorting needs some room after it. */
const maxGrowth = 8;
/** Members are sorted by insertion, which is quickest for the few of a usual object, and quadratic. */
const maxMembers = 500;

/** Where an object's member is in the output. It starts with a comma. */
interface Member {
  start: number;
  key: number;
  keyEnd: number;
  end: number;
}

/** The keys that lead from an item to its annotations. */
type Step = '"metadata"' | '"annotations"';

class Reindenter {
  readonly #input: Buffer;
  readonly #output: Buffer;
  readonly #words: DataView;
  readonly #origin: Origin;
  #read = 0;
  #written = 0;
  /** Neighbouring objects often have the same annotations, or none. */
  #lastAnnotations = { source: '', printed: '' };

  constructor(input: Buffer, output: Buffer, origin: Origin) {
    this.#input = input;
    this.#output = output;
    this.#words = new DataView(output.buffer);
    this.#origin = origin;
  }

  items(): Buffer {
    this.#expect('{"rows":[');
    do {
      this.#expect('{"object":');
      this.#put(comma);
      this.#newLine(2);
      this.#object(2, '"metadata"');
      this.#expect('}');
    } while (this.#skip(','));
    this.#expect(']}');
    if (this.#read !== this.#input.length) giveUp();
    this.#needRoom(0);
    return this.#output.subarray(1, this.#written);
  }

  #value(depth: number): void {
    const read = this.#read;
    const written = this.#written;
    const first = this.#input[read];
    if (depth > maxDepth) giveUp();
    if (first === openObject) {
      if (!this.#copy('{}')) this.#object(depth);
    } else if (first === openArray) {
      if (!this.#copy('[]')) this.#array(depth);
    } else if (!(first === quote ? this.#string() : this.#literal())) {
      this.#written = written;
      // The value is wrapped in an array, since `parseJson` looks for a long integer only after punctuation.
      const [value] = parseJson(`[${this.#input.toString('utf8', read, this.#read)}]`) as unknown[];
      this.#write(indentJson(value, depth));
    }
  }

  #array(depth: number): void {
    this.#expect('[');
    let opening = openArray;
    do {
      this.#put(opening);
      this.#newLine(depth + 1);
      this.#value(depth + 1);
      opening = comma;
    } while (this.#skip(','));
    this.#expect(']');
    this.#newLine(depth);
    this.#put(closeArray);
  }

  #object(depth: number, step?: Step): void {
    const start = this.#written;
    const members: Member[] = [];
    let hasStep = false;
    this.#expect('{');
    do {
      const member = this.#startMember(depth + 1);
      const isStep = step !== undefined && this.#copy(step);
      if (!isStep) this.#key();
      member.keyEnd = this.#written - 1;
      this.#expect(':');
      this.#put(colon);
      this.#put(space);
      if (!isStep) this.#value(depth + 1);
      else if (step === '"metadata"') this.#object(depth + 1, '"annotations"');
      else this.#annotations(this.#skipValue(), depth + 1);
      hasStep ||= isStep;
      this.#endMember(member, members);
    } while (this.#skip(','));
    this.#expect('}');

    if (step && !hasStep) {
      if (step === '"metadata"') giveUp();
      const member = this.#startMember(depth + 1);
      this.#write(`${step}: `);
      member.keyEnd = this.#written - '": '.length;
      this.#annotations('null', depth + 1);
      this.#endMember(member, members);
    }
    this.#reorder(members, start);
    this.#output[start] = openObject;
    this.#newLine(depth);
    this.#put(closeObject);
  }

  #startMember(depth: number): Member {
    const start = this.#written;
    this.#put(comma);
    this.#newLine(depth);
    return { start, key: this.#written + 1, keyEnd: 0, end: 0 };
  }

  #endMember(member: Member, sorted: Member[]): void {
    member.end = this.#written;
    let index = sorted.length;
    if (index > maxMembers) giveUp();
    for (let before; index > 0 && (before = sorted[index - 1]) && this.#precedes(member, before); index--)
      sorted[index] = before;
    sorted[index] = member;
  }

  #precedes(a: Member, b: Member): boolean {
    const output = this.#output;
    let inA = a.key;
    let inB = b.key;
    for (; inA < a.keyEnd && inB < b.keyEnd; inA++, inB++) {
      if (output[inA] !== output[inB]) return (output[inA] ?? 0) < (output[inB] ?? 0);
    }
    // The object has the same key twice.
    if (inA === a.keyEnd && inB === b.keyEnd) giveUp();
    return inA === a.keyEnd;
  }

  #reorder(sorted: Member[], start: number): void {
    this.#needRoom(this.#written - start);
    let spare = this.#written;
    for (const member of sorted) {
      if (spare === this.#written && member.start === start) start = member.end;
      else {
        this.#output.copyWithin(spare, member.start, member.end);
        spare += member.end - member.start;
      }
    }
    if (spare > this.#written) this.#output.copyWithin(start, this.#written, spare);
  }

  #annotations(source: string, depth: number): void {
    if (source !== this.#lastAnnotations.source) {
      const metadata = parseJson(`{"annotations":${source}}`) as ObjectMeta;
      const { annotations } = asItem({ metadata }, this.#origin).metadata;
      this.#lastAnnotations = { source, printed: indentJson(annotations, depth) };
    }
    this.#write(this.#lastAnnotations.printed);
  }

  #skipValue(): string {
    const read = this.#read;
    const written = this.#written;
    this.#value(0);
    this.#written = written;
    return this.#input.toString('utf8', read, this.#read);
  }

  /** Copies a plain ASCII key. Other keys sort differently as bytes, and JavaScript puts numeric keys first. */
  #key(): void {
    const isOrdinary = this.#input[this.#read] === quote && !isDigit(this.#input[this.#read + 1]);
    if (!isOrdinary || !this.#string()) giveUp();
  }

  /** Copies a string, and tells whether it is ASCII without escapes, and so printed as it is. */
  #string(): boolean {
    const input = this.#input;
    const output = this.#output;
    let read = this.#read + 1;
    let written = this.#written;
    let isPlain = true;
    output[written++] = quote;
    for (let byte = 0; byte !== quote; read++) {
      byte = input[read] ?? giveUp();
      output[written++] = byte;
      if (byte < space || byte > tilde || byte === backslash) {
        isPlain = false;
        if (byte === backslash) read++;
      }
    }
    this.#read = read;
    this.#written = written;
    return isPlain;
  }

  /** Copies a word or a number, and tells whether it is printed as it is. */
  #literal(): boolean {
    if (this.#copy('true') || this.#copy('false') || this.#copy('null')) return true;
    const start = this.#read;
    let isWhole = true;
    for (;;) {
      const byte = this.#input[this.#read] ?? giveUp();
      if (byte === comma || byte === closeArray || byte === closeObject) break;
      isWhole &&= isDigit(byte);
      this.#put(byte);
      this.#read++;
    }
    const length = this.#read - start;
    if (isWhole && (length === 1 || (length > 1 && length < 16 && this.#input[start] !== zero))) return true;
    if (!/^[-\d][-+.\de]*$/.test(this.#input.toString('latin1', start, this.#read))) giveUp();
    return false;
  }

  #newLine(depth: number): void {
    this.#needRoom(4 * depth + 1);
    this.#output[this.#written] = newline;
    let written = this.#written + 1;
    for (let level = 0; level < depth; level++, written += 4) this.#words.setUint32(written, fourSpaces);
    this.#written = written;
  }

  #put(byte: number): void {
    this.#output[this.#written++] = byte;
  }

  #write(text: string): void {
    // A UTF-16 unit takes at most three bytes in UTF-8.
    this.#needRoom(3 * text.length);
    this.#written += this.#output.write(text, this.#written);
  }

  /** A write beyond a buffer's end would be dropped silently. */
  #needRoom(bytes: number): void {
    if (this.#written + bytes >= this.#output.length) giveUp();
  }

  #skip(text: string): boolean {
    for (let index = 0; index < text.length; index++) {
      if (this.#input[this.#read + index] !== text.charCodeAt(index)) return false;
    }
    this.#read += text.length;
    return true;
  }

  #copy(text: string): boolean {
    if (!this.#skip(text)) return false;
    for (let index = 0; index < text.length; index++) this.#put(text.charCodeAt(index));
    return true;
  }

  #expect(text: string): void {
    if (!this.#skip(text)) giveUp();
  }
}

const isDigit = (byte = 0): boolean => byte >= zero && byte <= nine;

function giveUp(): never {
  throw new SyntaxError('not a compact page with ordinary keys');
}
