// Cleans up after a sandbox. It reads "+PID" and "-PID" lines as process groups come and go. When stdin closes,
// which also happens when the owner is killed outright, it ends the groups that are left and removes the directory.
import { rm } from 'node:fs/promises';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';

const groups = new Set();
for await (const line of createInterface({ input: process.stdin })) {
  if (line.startsWith('+')) groups.add(Number(line.slice(1)));
  else groups.delete(Number(line.slice(1)));
}

function signal(group, name) {
  try {
    return process.kill(-group, name);
  } catch (error) {
    // macOS answers EPERM for a group that holds only zombies.
    if (error.code === 'ESRCH' || error.code === 'EPERM') return false;
    throw error;
  }
}

for (const group of groups) signal(group, 'SIGKILL');
// A dying process can still write a file. The wait is bounded because nobody may be left to collect zombies.
for (let tries = 0; tries < 100 && [...groups].some((group) => signal(group, 0)); tries++) await sleep(20);
await rm(process.argv[2], { recursive: true, force: true, maxRetries: 5 });
