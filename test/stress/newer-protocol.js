// Loaded into an agent, so that its tokens offer only a protocol that no hub speaks yet.
const { stringify } = JSON;
JSON.stringify = (value, ...rest) =>
  stringify(value?.protocols ? { ...value, protocols: { min: 999, max: 999 } } : value, ...rest);
