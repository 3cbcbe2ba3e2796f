// Loaded into an agent, so that its tokens name a version that is older than any hub's.
const { stringify } = JSON;
JSON.stringify = (value, ...rest) =>
  stringify(value?.protocols ? { ...value, version: '0.0.9' } : value, ...rest);
