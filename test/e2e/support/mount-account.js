// For `node --import`: shows the folder ACCOUNT_DIR where a kubelet would mount the ServiceAccount.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';

const mountPath = '/var/run/secrets/kubernetes.io/serviceaccount';

function redirect(owner, name) {
  const real = owner[name];
  owner[name] = (path, ...rest) =>
    real(typeof path === 'string' ? path.replace(mountPath, process.env.ACCOUNT_DIR) : path, ...rest);
}

redirect(fs, 'existsSync');
redirect(fs, 'readFileSync');
redirect(fs.promises, 'readFile');
syncBuiltinESMExports();
