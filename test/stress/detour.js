// For `node --import`: with DETOUR=FROM:TO, TLS connections for one port go to another, where a test has a relay.
import { syncBuiltinESMExports } from 'node:module';
import tls from 'node:tls';

const [from, to] = process.env.DETOUR.split(':');
const { connect } = tls;
tls.connect = (options, ...rest) =>
  connect(`${options.port}` === from ? { ...options, port: to } : options, ...rest);
syncBuiltinESMExports();
