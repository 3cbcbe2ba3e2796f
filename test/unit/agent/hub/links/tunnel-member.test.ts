import { text } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { FedError } from '../../../../../shared/base/errors.ts';
import { Scope, sleep } from '../../../../../shared/base/runtime.ts';
import { HubLab } from '../../../support/hub-lab.ts';
import { LabAgent } from '../../../support/lab-agent.ts';

const { signal } = new Scope();

/** Agents that each vouch for one mark. One with none is a 0.1.0 agent, which resumes from any version. */
async function memberWith(...marks: (string | undefined)[]) {
  const lab = new HubLab();
  const hub = await lab.start();
  const agents = marks.map((own) => {
    const resourceVersion = own ? `7@${own}` : '7';
    async function* serve({ type, watch, mark }) {
      if (type === 'list') return yield { type: 'page', items: 0, resourceVersion };
      if (watch?.resourceVersion !== '7') throw new FedError('BadRequest', 'invalid resource version');
      if (own && mark !== own) throw new FedError('Expired', 'another history');
      yield { type: 'synced', resourceVersion };
    }
    return Object.assign(new LabAgent(lab), { serve }).connect(hub);
  });
  await lab.clock.advance(0);
  const { member, health } = hub.entry();
  // These agents cannot be compared, so the test says that all of them serve.
  Object.defineProperty(health, 'servingRoutes', { get: () => health.links.routes });
  const list = async (): Promise<string> => (await member.list({}, signal).next()).value.resourceVersion;
  const resume = (resourceVersion: string) =>
    member
      .watch({ resourceVersion }, signal)
      .next()
      .then(
        ({ value }) => value.resourceVersion,
        ({ code }) => code,
      );
  return { clock: lab.clock, links: health.links, agents, list, resume };
}

test.for([
  ['two agents', 'one', 'two'],
  ['two 0.1.0 agents', undefined, undefined],
  ['a 0.1.0 agent and its successor', undefined, 'two'],
  ['an agent and a 0.1.0 agent', 'one', undefined],
])('with %s, a watch resumes where its version came from, and nowhere else', async ([, first, second]) => {
  const { clock, links, agents, list, resume } = await memberWith(first, second);
  const version = await list();
  links.routes[0].tunnel.roundTripMs = 3;
  expect(await resume(version)).toBe(version);
  agents[0].stop();
  await clock.advance(0);
  expect(await resume(version)).toBe('Expired');
  expect(await resume(await list())).toBe(await list());
});

test("a 0.1.0 agent's version does not resume after a failed probe", async () => {
  const { clock, agents, list, resume } = await memberWith(undefined);
  const version = await list();
  for (const fault of [{ code: 'Timeout', message: 'late' }, undefined]) {
    agents[0].fault = fault;
    await clock.advance(2500);
  }
  expect(await resume(version)).toBe('Expired');
});

test('a read waits for an agent that gave its tunnel up while the hub was paused', async () => {
  const lab = new HubLab();
  const hub = await lab.start();
  async function* serve() {
    yield { type: 'page', items: 0, resourceVersion: '7@one' };
  }
  const agent = Object.assign(new LabAgent(lab), { serve }).connect(hub);
  await lab.clock.advance(30_000);
  lab.clock.stall(11_000);
  agent.stop();
  await lab.clock.advance(300);
  expect(hub.shows()).toBe('Unknown HubOverloaded');
  const read = Promise.allSettled([hub.entry().member.list({}, signal).next()]);
  await lab.clock.advance(500);
  agent.connect(hub);
  await lab.clock.advance(0);
  expect(await read).toMatchObject([{ value: { value: { type: 'page' } } }]);
});

test('a watch fails after the detection time where no tunnel is within reach, although the owner holds it Ready', async () => {
  const lab = new HubLab();
  const [, reader, holder] = await lab.startRanked(3);
  const serve = async function* () {
    yield await new Promise(() => {});
  };
  Object.assign(new LabAgent(lab), { serve }).connect(holder);
  await lab.clock.advance(10_000);
  let failure;
  const events = reader.entry().member.watch({ resourceVersion: '7@one' }, signal);
  events.next().catch((error) => (failure = error));
  await lab.clock.advance(20_000);
  lab.route(holder.name, reader.name).close();
  await lab.clock.advance(5000);
  expect(failure).toBeUndefined();
  await lab.clock.advance(3000);
  expect(reader.shows()).toBe('Ready Ready');
  expect(failure).toMatchObject({
    code: 'Unknown',
    message: expect.stringContaining('no tunnel is within reach'),
  });
});

test('a version that a 0.1.0 hub handed out does not resume', async () => {
  expect(await (await memberWith(undefined)).resume('7')).toBe('Expired');
});

describe('a read through the tunnel of another replica', () => {
  /** The agent sends a page a second, three in all, and answers a request with its body after a second. */
  async function start() {
    const lab = new HubLab();
    const [spare, reader, holder] = await lab.startRanked(3);
    const agent = new LabAgent(lab);
    const seen = { lists: 0, requests: 0, streams: [] };
    agent.serve = async function* ({ type, hasBody }, stream) {
      if (type === 'request') {
        seen.requests++;
        const bytes = Buffer.from(hasBody ? await text(stream) : 'whole');
        await sleep(lab.clock, 1000);
        return yield* [
          { type: 'head', status: 200, headers: {} },
          { type: 'chunk', bytes },
        ];
      }
      if (type !== 'list') throw new FedError('NotFound', 'it serves no catalogue');
      seen.lists++;
      seen.streams.push(stream.signal);
      for (const items of [1, 2, 3]) {
        yield { type: 'page', items };
        await sleep(lab.clock, 1000);
      }
    };
    agent.connect(holder, spare);
    await lab.clock.advance(10_000);
    const { member } = reader.entry();
    function list(until = signal) {
      const events = [];
      void (async () => {
        for await (const { type, items } of member.list({}, until)) events.push(items ?? type);
      })().then(
        () => events.push('end'),
        ({ code }) => events.push(code),
      );
      return async (ms: number) => {
        await lab.clock.advance(ms);
        return events.join();
      };
    }
    const request = (method: string, body?: string) =>
      member
        .request({ method, path: '/api', headers: {}, body: body && [Buffer.from(body)] }, signal)
        .then((answer) => text(answer.body))
        .catch(({ message }) => message);
    return { lab, spare, reader, holder, agent, seen, list, request };
  }

  test('arrives whole, and so does what it uploads', async () => {
    const { list, request } = await start();
    const body = 'large'.repeat(200_000);
    const answer = request('POST', body);
    expect(await list()(3000)).toBe('1,2,3,end');
    expect((await answer) === body).toBe(true);
  });

  test("keeps the code of the member's refusal", async () => {
    const { agent, list } = await start();
    agent.serve = () => {
      throw new FedError('Throttled', 'busy');
    };
    expect(await list()(0)).toBe('Throttled');
  });

  test('ends on the agent when its reader leaves', async () => {
    const { seen, holder, list } = await start();
    const reading = new Scope();
    const after = list(reading.signal);
    await after(500);
    reading.abort();
    expect([await after(0), seen.streams[0].aborted, holder.peers.serving]).toEqual(['1,Cancelled', true, 0]);
  });

  const losses = [
    ['the tunnel is cut', ({ agent }) => agent.tunnel.close(new FedError('ConnectionLost', 'cut'))],
    ['that replica crashes', ({ holder }) => holder.crash()],
    ['that replica is paused', ({ holder }) => holder.gate.close()],
  ];

  test.for(losses)('begins again on the next tunnel when %s', async ([, lose]) => {
    const scene = await start();
    const after = scene.list();
    await after(1500);
    lose(scene);
    expect(await after(500)).toMatch(/^1,2(,restart)?$/);
    scene.agent.dial(scene.spare);
    expect(await after(3100)).toBe('1,2,restart,1,2,3,end');
  });

  test.for(losses)('is not sent again if it writes, when %s', async ([, lose]) => {
    const { lab, agent, spare, seen, request, ...scene } = await start();
    const answers = Promise.all([request('GET'), request('PATCH', '{}')]);
    await lab.clock.advance(500);
    lose({ ...scene, agent });
    agent.dial(spare);
    await lab.clock.advance(7000);
    expect([...(await answers), seen.requests]).toEqual([
      'whole',
      expect.stringContaining('may have taken effect'),
      3,
    ]);
  });

  test('begins again on the same tunnel when only the connection between the replicas is cut', async () => {
    const { lab, reader, list } = await start();
    const after = list();
    await after(1500);
    lab.cut(reader.name);
    expect(await after(4000)).toBe('1,2,restart,1,2,3,end');
  });

  test("does not end as a success, nor as the cluster's fault, if that replica crashes and no tunnel follows", async () => {
    const { lab, agent, holder, list } = await start();
    const after = list(new Scope().setDeadline(lab.clock, 5000).signal);
    await after(1500);
    agent.freeze();
    holder.crash();
    expect(await after(3500)).toBe('1,2,restart,Unknown');
  });

  test('that writes finishes on a tunnel that drains, which closes only then', async () => {
    const { lab, agent, holder, spare, seen, request } = await start();
    const [answer, old] = [request('PATCH', '{}'), agent.tunnel];
    await lab.clock.advance(100);
    agent.linkAt(holder).evict();
    agent.dial(spare);
    await lab.clock.advance(1000);
    expect([await answer, seen.requests, old.closed.aborted]).toEqual(['{}', 1, false]);
    await lab.clock.advance(1500);
    expect(old.closed.aborted).toBe(true);
  });
});
