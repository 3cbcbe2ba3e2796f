/** A file's text, which the bundler builds in. */
declare module '*?raw' {
  const text: string;
  export default text;
}
