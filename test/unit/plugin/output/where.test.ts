import { describe, expect, test } from 'vitest';
import { filterAnswer } from '../../../../plugin/output/where/filter.ts';
import { parseCondition } from '../../../../plugin/output/where/parse.ts';
import { PatternBudget } from '../../../../plugin/output/where/pattern.ts';
import { customColumns, labelColumns } from '../../../../plugin/output/columns.ts';
import type { Answer } from '../../../../shared/fleet/answer.ts';
import { unpackPage } from '../../../../shared/member/page.ts';
import { answerOf, fresh, pods, table } from '../../support/answers.ts';

const podHeaders = ['Name', 'Ready', 'Status', 'Restarts', 'Age', 'Node*', 'Nominated Node*'];
const longName = 'checkout-service-7d9f8b6c5d-with-a-long-name.x';

/** Tables as API servers print them, each under its resource and a word that tells it from others of that kind. */
const tables = {
  pods: table(
    podHeaders,
    ['web-0', '2/2', 'Running', '0', '9d', 'node-a', '<none>'],
    ['web-1', '1/2', 'CrashLoopBackOff', '7 (5m ago)', '3h', 'node-a', '<none>'],
    ['db-0', '0/1', 'Pending', '0', '5m3s', '<none>', 'node-b'],
    ['db-1', '0/1', 'Init:0/1', '0', '40s', 'node-b', 'node-b'],
  ),
  'pods none': table(podHeaders),
  'pods ended': table(
    podHeaders,
    ['job-0', '0/1', 'Completed', '0', '1h', 'node-a', '<none>'],
    ['job-1', '0/1', 'Error', '0', '1h', 'node-a', '<none>'],
    ['job-2', '0/1', 'Init:CrashLoopBackOff', '0', '1h', 'node-a', '<none>'],
  ),
  'pods unready': table(
    ['Name', 'Ready', 'Status'],
    ['api-7d9f8b6c5d-x2kqz', '0/1', 'Running'],
    ['cache-admin', '1/1', 'Running'],
  ),
  'pods long': table(['Name'], [longName]),
  nodes: table(
    ['Name', 'Status', 'Roles', 'Version'],
    ['a', 'Ready', 'control-plane,master', 'v1.34.3'],
    ['b', 'Ready,SchedulingDisabled', '<none>', 'v1.34.3'],
    ['c', 'NotReady,SchedulingDisabled', '<none>', 'v1.33.1'],
  ),
  'nodes healthy': table(['Name', 'Status'], ['a', 'Ready']),
  services: table(
    ['Name', 'Type', 'Cluster-IP', 'External-IP', 'Port(s)', 'Selector*'],
    ['web', 'LoadBalancer', '10.0.0.1', '<pending>', '80/TCP,443/TCP', 'app=web,name=front'],
    ['api', 'ClusterIP', '10.0.0.2', '<none>', '443/TCP', '<none>'],
  ),
  'deployments.apps': table(
    ['Name', 'Ready', 'Up-to-date', 'Available', 'Images*'],
    ['whole', '3/3', 3, 3, 'r.example/library/web:1.5'],
    ['stuck', '3/3', 1, 3, 'web:1.4'],
    ['short', '2/3', 3, 2, 'web:1.4'],
    ['off', '0/0', 0, 0, 'web:1.4'],
  ),
  'daemonsets.apps': table(
    ['Name', 'Desired', 'Ready', 'Up-to-date'],
    ['whole', 3, 3, 3],
    ['short', 3, 2, 1],
  ),
  'cronjobs.batch': table(['Name', 'Schedule', 'Last Schedule'], ['sync', '*/5 * * * *', '<none>']),
  'apps.shop.example': table(
    ['Name', 'Ready', 'Status', 'Used', 'Size', 'Version', 'Target', 'Live'],
    ['one', 'True', 'Ready', '85%', '1Gi', '1.10', '1.10', 2],
    ['two', 'False', 'Rebalancing', '9%', '512Mi', '1.1', '1.10', null],
  ),
};
type Kind = keyof typeof tables;

async function answerFor(...kinds: Kind[]): Promise<Answer> {
  const clusters = kinds.map(async (kind, index) => {
    const cluster = await fresh(`eu-${index + 1}`, [tables[kind]]);
    const [plural = '', ...group] = kind.replace(/ .*/, '').split('.');
    cluster.parts[0]!.resource = { ...pods, plural, group: group.join('.') };
    return cluster;
  });
  return answerOf(...(await Promise.all(clusters)));
}

async function names(kinds: Kind | Kind[], ...conditions: string[]): Promise<string> {
  const answer = await answerFor(...[kinds].flat());
  expect(await filterAnswer(answer, conditions.map(parseCondition))).toEqual([]);
  const pages = answer.clusters.flatMap(({ parts }) => parts.flatMap((part) => part.pages));
  return pages.flatMap((page) => unpackPage(page).rows.map(({ object }) => object.metadata.name)).join(' ');
}

test.each<[Kind, string, string]>([
  ['pods', 'STATUS=pending', 'db-0'],
  ['pods', ' status == "Pending" ', 'db-0'],
  ['pods', "STATUS='Pending'", 'db-0'],
  ['pods', 'STATUS=CrashLoopBackoff', 'web-1'],
  ['pods', 'STATUS=Init:0/1', 'db-1'],
  ['pods', 'STATUS=Init:1/2', ''],
  ['pods', 'STATUS=Evicted', ''],
  ['pods', 'STATUS~Failed|NotReady', ''],
  ['pods unready', 'NAME=cache', ''],
  ['pods ended', 'CLUSTER!=sandbox', 'job-0 job-1 job-2'],
  ['pods ended', 'STATUS~Error|Failed', 'job-1'],
  ['pods', 'STATUS in (Pending,Failed)', 'db-0'],
  ['pods', `STATUS IN ('pending', "running")`, 'web-0 db-0'],
  ['pods', 'STATUS notin (Running,Completed)', 'web-1 db-0 db-1'],
  ['pods', 'STATUS not in(Running)', 'web-1 db-0 db-1'],
  ['pods', 'NOMINATED NODE in (node-b)', 'db-0 db-1'],
  ['pods', 'STATUS~^crash|Error', 'web-1'],
  ['pods', 'STATUS~(?i)PEND', 'db-0'],
  ['pods', 'STATUS!~"Run|Init"', 'web-1 db-0'],
  ['pods', 'STATUS~^QuotaHeld$', ''],
  ['pods', String.raw`STATUS~^\x50\D+$`, 'db-0'],
  ['pods', 'NAME~^(?!web).*-[0-9]{1,2}$', 'db-0 db-1'],
  ['pods', 'NAME=web-2', ''],
  ['pods', 'NAME=cluster', ''],
  ['pods', 'NODE=node-c', ''],
  ['pods', 'NODE=<none>', 'db-0'],
  ['pods', 'NODE=NOMINATED-NODE', 'db-1'],
  ['pods', 'CLUSTER!=eu-1', ''],
  ['pods', 'RESTARTS=7', 'web-1'],
  ['pods', 'RESTARTS>3', 'web-1'],
  ['pods', 'AGE>1w', 'web-0'],
  ['pods', 'AGE<=5m3s', 'db-0 db-1'],
  ['pods', 'READY<1', 'web-1 db-0 db-1'],
  ['pods', 'READY<100%', 'web-1 db-0 db-1'],
  ['pods', 'READY=1', 'web-0'],
  ['pods', 'READY!=1', 'web-1 db-0 db-1'],
  ['pods', 'READY=0', 'db-0 db-1'],
  ['pods', 'READY>=0.5', 'web-0 web-1'],
  ['pods', 'READY=1/2', 'web-1'],
  ['pods', 'READY=1/1', ''],
  ['pods none', 'STATUS!=Running', ''],
  ['nodes', 'STATUS=Ready,SchedulingDisabled', 'b'],
  ['nodes', 'STATUS!=Ready', 'b c'],
  ['nodes', String.raw`STATUS!~\bReady`, 'c'],
  ['nodes', 'STATUS~NotReady|Unknown', 'c'],
  ['nodes', 'STATUS~^Ready', 'a b'],
  ['nodes', 'VERSION=v1.3', ''],
  ['deployments.apps', 'IMAGES=web:1.3', ''],
  ['nodes', 'ROLES=control-plane,master', 'a'],
  ['nodes healthy', 'STATUS=Ready,SchedulingDisabled', ''],
  ['services', 'PORT(S)=80/TCP,443/TCP', 'web'],
  ['services', 'PORT(S)=53/UDP,53/TCP', ''],
  ['services', 'PORT(S) in ("80/TCP,443/TCP", "443/TCP,8443/TCP")', 'web'],
  ['services', 'EXTERNAL-IP=<pending>', 'web'],
  ['services', 'CLUSTER-IP=None', ''],
  ['services', 'SELECTOR=app=web,name=front', 'web'],
  ['services', 'SELECTOR~ =web', 'web'],
  ['deployments.apps', 'READY<1', 'short'],
  ['deployments.apps', 'READY>=1', 'whole stuck'],
  ['deployments.apps', 'READY>0', 'whole stuck short'],
  ['deployments.apps', 'READY=0', 'off'],
  ['deployments.apps', 'READY=0/0', 'off'],
  ['deployments.apps', 'READY!=DESIRED', 'short'],
  ['deployments.apps', 'UP-TO-DATE<DESIRED', 'stuck'],
  ['deployments.apps', 'up_to_date < available', 'stuck'],
  ['deployments.apps', 'IMAGES~/library/', 'whole'],
  ['daemonsets.apps', 'ready!=desired', 'short'],
  ['daemonsets.apps', 'UP-TO-DATE<DESIRED', 'short'],
  ['cronjobs.batch', 'SCHEDULE=*/5 * * * *', 'sync'],
  ['cronjobs.batch', 'SCHEDULE=0 1,13 * * *', ''],
  ['cronjobs.batch', 'LAST-SCHEDULE<1h', ''],
  ['apps.shop.example', 'STATUS=Ready', 'one'],
  ['apps.shop.example', 'STATUS=Degraded', ''],
  ['apps.shop.example', 'READY!=true', 'two'],
  ['apps.shop.example', 'USED>80%', 'one'],
  ['apps.shop.example', 'USED>80', 'one'],
  ['apps.shop.example', 'SIZE=1024Mi', 'one'],
  ['apps.shop.example', 'SIZE<1G', 'two'],
  ['apps.shop.example', 'VERSION=1.1', 'two'],
  ['apps.shop.example', 'VERSION!=TARGET', 'two'],
  ['apps.shop.example', 'LIVE=<none>', 'two'],
  ['apps.shop.example', 'LIVE<3', 'one'],
])('%s --where %s keeps "%s"', async (kind, condition, kept) => {
  expect(await names(kind, condition)).toBe(kept);
});

test.each<[Kind, string, string]>([
  ['pods', 'STATUS=Pending,Failed', "'STATUS in (Pending,Failed)'"],
  ['pods', 'STATUS="Evicted, Failed"', "'STATUS in (Evicted,Failed)'"],
  ['pods', 'STATUS!=Running,Completed', "'STATUS notin (Running,Completed)'"],
  ['pods', 'STATUS=Pending|Failed', "'STATUS in (Pending,Failed)'"],
  ['pods', 'STATUS=Pending or Failed', "'STATUS in (Pending,Failed)'"],
  ['pods', 'STATUS={Pending,Failed}', "'STATUS in (Pending,Failed)'"],
  ['pods', 'STATUS=["Pending","Failed"]', "'STATUS in (Pending,Failed)'"],
  ['pods', 'STATUS in (Pending Failed)', "'STATUS in (Pending,Failed)'"],
  ['pods', 'NAME=x,y', "'NAME in (x,y)'"],
  ['pods', 'STATUS=Pending && AGE>1s', "--where 'STATUS=Pending' --where 'AGE>1s'"],
  ['pods', 'NAME~web && AGE>1s', "--where 'NAME~web' --where 'AGE>1s'"],
  ['pods', 'STATUS=Pending || STATUS=Failed', "'STATUS in (a,b)'"],
  ['pods', 'STATUS=Pending OR STATUS=Failed', "'STATUS in (a,b)'"],
  ['pods', 'STATUS=Pending and AGE>1s', "--where 'AGE>1s'"],
  ['pods', 'STATUS=Pending,AGE>1s', "--where 'AGE>1s'"],
  ['pods', 'NAME~web AGE>1s', "--where 'AGE>1s'"],
  ['pods', 'NAME~web|db and AGE>1s', "--where 'AGE>1s'"],
  ['pods', 'RESTARTS>1 and AGE>1s', 'its own --where'],
  ['pods', 'NAME in (a) and NODE in (b)', 'its own flag'],
  ['pods', 'STATUS in Pending,Failed', "'STATUS in (a,b)'"],
  ['pods', 'STATUS in ()', 'a value is empty'],
  ['pods', 'STATUS in (Pending,)', 'a value is empty'],
  ['pods', 'NODE=', "'NODE=<none>'"],
  ['pods', 'NODE!=""', "'NODE!=<none>'"],
  ['pods', 'NAME!~', 'a value is empty'],
  ['pods', 'NAME!~web|', 'matches every row'],
  ['pods', 'NAME~^', 'matches every row'],
  ['pods', 'NAME~^$', 'unset variable'],
  ['pods', 'NODE=$NODE', 'did not expand'],
  ['pods', 'NAME~^$APP', 'variable'],
  ['pods', 'NAME=web-0"', "'NAME=web-0'"],
  ['pods', 'NAME= ~web', 'no NAME is ~web'],
  ['pods', 'NAME=web-*', "'NAME~^web-'"],
  ['pods', 'NAME=%web%', "'NAME~web'"],
  ['pods', 'NAME=web-[01]', '= takes no pattern'],
  ['pods', 'NAME=/web/', "'NAME~web'"],
  ['pods', 'NAME!~web-*', "'NAME!~^web-'"],
  ['pods', 'NAME~*-0', "'NAME~-0$'"],
  ['pods', 'NAME~web%', "'NAME~^web'"],
  ['pods', 'NAME~/web/', "'NAME~web'"],
  ['pods', 'READY~/^0/', "'READY~^0'"],
  ['pods', "NAME like 'web%'", "'NAME~PATTERN'"],
  ['pods', 'NODE is null', "'NODE=<none>'"],
  ['pods', 'RESTARTS -gt 3', "'RESTARTS>VALUE'"],
  ['pods', 'STATUS~Pending,Failed', "'STATUS~Pending|Failed'"],
  ['pods', 'STATUS~Pending | Failed', "'STATUS~Pending|Failed'"],
  ['pods', String.raw`STATUS~Pending\|Failed`, "'STATUS~Pending|Failed'"],
  ['pods', 'NAME~[[:digit:]]', 'no [:class:]'],
  ['pods', String.raw`NAME~\Aweb`, String.raw`no \A`],
  ['pods', 'NAME~(', 'to mean it literally'],
  ['pods', 'STATUS=Pendng', 'did you mean Pending?'],
  ['pods', 'STATUS notin (Runing,Completed)', 'did you mean Running?'],
  ['pods', 'STATUS=Crashing', "write 'STATUS~^Crashing$'"],
  ['pods', 'STATUS~Evicted|Pendng', 'did you mean Pending?'],
  ['pods', 'STATUS~^Pendng$', 'did you mean Pending?'],
  ['pods', 'NODE=none', "'NODE=<none>'"],
  ['pods', 'NODE!=null', "'NODE!=<none>'"],
  ['pods', 'NAMESPACE=shpo', "'NAMESPACE=shop'"],
  ['pods', 'CLUSTER=eu1', 'did you mean eu-1?'],
  ['pods', 'CLUSTER!=eu1', "'CLUSTER!=eu-1'"],
  ['pods', 'CLUSTER~^us', 'no selected cluster'],
  ['pods', 'NODE!=NOMINATD-NODE', "'NODE!=NOMINATED NODE'"],
  ['pods', 'node!=nominated_node', "'node!=NOMINATED NODE'"],
  ['pods', 'STATUS=READY', 'cannot compare the column READY'],
  ['pods', 'STATUS>3', 'cannot compare'],
  ['pods', 'AGE=1d', 'compare it with < or >'],
  ['pods', 'AGE>10min', 'an age such as'],
  ['pods', 'AGE>10M', 'give a unit'],
  ['pods', 'RESTARTS>5m', 'is a count'],
  ['pods', 'READY=True', 'neither a number'],
  ['pods', 'READY=2', '1 means all'],
  ['pods', 'READY>1', '1 means all'],
  ['pods', '.status.phase=Pending', 'custom-columns'],
  ['pods', 'STATUS', 'write COLUMN'],
  ['pods', '=x', 'write COLUMN'],
  ['pods none', 'STATSU=Pending', 'did you mean STATUS?'],
  ['pods none', 'STATUS=Pendng', 'did you mean Pending?'],
  ['pods none', 'STATUS=Pending,Failed', "'STATUS in (Pending,Failed)'"],
  ['pods none', 'READY!=DESIRD', 'did you mean DESIRED?'],
  ['pods none', 'READY<2', '1 means all'],
  ['pods none', 'AGE>10', 'give a unit'],
  ['pods ended', 'STATUS=Failed', '--field-selector status.phase=Failed'],
  ['pods ended', 'STATUS~Pending|Failed', '--field-selector status.phase=Failed'],
  ['pods unready', 'STATUS=NotReady', "'READY<1'"],
  ['pods unready', 'NAME=api', "'NAME~^api-'"],
  ['pods', 'NAME in (web,db)', "'NAME~^web-'"],
  ['pods', 'NAME=web-0@eu-1', "'NAME=web-0' --where 'CLUSTER=eu-1'"],
  ['pods', String.raw`NAME~^web-\\d`, String.raw`'NAME~^web-\d'`],
  ['services', 'PORT(S)=80', 'a part of 80/TCP,443/TCP'],
  ['services', 'CLUSTER-IP=10.0.0.0/8', 'no range of addresses'],
  ['pods ended', 'STATUS!=Succeeded', 'as Completed'],
  ['pods ended', 'STATUS=CrashLoopBackOff', 'a part of Init:CrashLoopBackOff'],
  ['nodes', 'STATUS=NotReady', 'a part of NotReady,SchedulingDisabled'],
  ['nodes', 'STATUS=NotReady,Unknown', "'STATUS in (NotReady,Unknown)'"],
  ['nodes', 'ROLES!=control-plane', 'a part of control-plane,master'],
  ['nodes', 'STATUS!~Ready', String.raw`'STATUS!~\bReady'`],
  ['nodes', 'VERSION=v1.33', 'a part of v1.33.1'],
  ['deployments.apps', 'IMAGES=web:1.5', 'a part of r.example/library/web:1.5'],
  ['pods', 'NAME=pod/web-0', "'NAME=web-0'"],
  ['pods', 'NAME~"web"|"db"', "'NAME~web|db'"],
  ['pods', 'STATUS!~[Running|Completed]', "'STATUS!~(Running|Completed)'"],
  ['pods', 'STATUS~Error|Pending,Failed', 'not known to hold Pending,Failed'],
  ['nodes', 'VERSION=1.34.3', "'VERSION=v1.34.3'"],
  ['nodes', 'VERSION<v1.34', 'neither a number'],
  ['services', 'PORT(S)=443/TCP,8443/TCP', "'PORT(S) in (443/TCP,8443/TCP)'"],
  ['services', 'EXTERNAL-IP=pending', "'EXTERNAL-IP=<pending>'"],
  ['services', 'TYPE=LoadBalancr', 'did you mean LoadBalancer?'],
  ['deployments.apps', 'UP-TO-DATE<DESIRD', 'did you mean DESIRED?'],
  ['deployments.apps', 'READY<READY', 'with itself'],
  ['daemonsets.apps', 'READY<1', "'READY<DESIRED'"],
  ['daemonsets.apps', 'READY!=WANTED', 'READY holds numbers'],
  ['apps.shop.example', 'STATUS=READY', 'a column or a value'],
  ['apps.shop.example', 'STATUS=Rebalancng', "'STATUS=Rebalancing'"],
  ['apps.shop.example', 'STATUS=Degarded', "'STATUS=Degraded'"],
  ['apps.shop.example', 'READY=0', 'True or False'],
  ['apps.shop.example', 'USED>0.8', 'percentages'],
  ['apps.shop.example', 'SIZE>10', 'give a unit'],
  ['apps.shop.example', 'SIZE>500m', 'give a unit'],
  ['apps.shop.example', 'LIVE<1', "'LIVE=<none>'"],
])('%s --where %s is refused with "%s"', async (kind, condition, advice) => {
  await expect(names(kind, condition)).rejects.toMatchObject({
    code: 'Usage',
    message: expect.stringContaining(advice),
  });
});

test.each([
  ['NAME=~web', "write 'NAME~web'"],
  ['NAME ~= web', "write 'NAME~ web'"],
  ['NAME!=~web', "write 'NAME!~web'"],
  ['RESTARTS=>3', "write 'RESTARTS>=3'"],
  ['RESTARTS=<3', "write 'RESTARTS<=3'"],
  ['STATUS=!Running', "write 'STATUS!=Running'"],
  ['STATUS<>Running', "write 'STATUS!=Running'"],
  ['NODE===<none>', "write 'NODE=<none>'"],
  ['RESTARTS==>3', 'use = != ~'],
])('%s has the operator of another language', (condition, advice) => {
  expect(() => parseCondition(condition)).toThrow(`is not an operator; ${advice}`);
});

test('one condition finds short Deployments and DaemonSets', async () => {
  expect(await names(['deployments.apps', 'daemonsets.apps'], 'READY<DESIRED')).toBe('short short');
  await expect(names(['deployments.apps', 'daemonsets.apps'], 'READY<1')).rejects.toThrow("'READY<DESIRED'");
});

test('a match in a row that another condition rules out does not excuse a miss', async () => {
  await expect(names(['pods', 'pods ended'], 'CLUSTER=eu-2', 'STATUS=CrashLoopBackOff')).rejects.toThrow(
    'a part of Init:',
  );
});

test.each([
  ['STATUS=Pending', 'status=Evicted', "write 'STATUS in (Pending,Evicted)'"],
  ['NODE in (x,y)', 'NODE=z', "write 'NODE in (x,y,z)'"],
  ['STATUS~Pending', 'STATUS~Crash', "write 'STATUS~Pending|Crash'"],
  ['STATUS=Pending', 'STATUS~BackOff', 'one command for each'],
  ['AGE>1h', 'AGE<90s', 'one command for each'],
  ['RESTARTS<=3', 'RESTARTS>3', 'one command for each'],
  ['RESTARTS>3', 'RESTARTS=0', 'one command for each'],
])('%s and %s exclude each other, and are refused', async (first, second, advice) => {
  for (const kind of ['pods', 'pods none'] as const)
    await expect(names(kind, first, second)).rejects.toThrow(advice);
});

test.each([
  ['AGE>10d', 'AGE<20d'],
  ['RESTARTS>=3', 'RESTARTS<=3'],
  ['RESTARTS=3', 'RESTARTS~ago'],
  ['NAME~web', 'NAME~db'],
  ['STATUS~^Init', 'STATUS~BackOff'],
  ['STATUS in (Evicted,Pending)', 'STATUS=evicted'],
  ['READY=2/3', 'READY<1'],
  ['READY=0', 'READY=0/5'],
  ['READY>50%', 'READY<1'],
  ['READY=DESIRED', 'READY=0'],
])('%s and %s can both hold, though no row meets them now', async (first, second) => {
  expect(await names('pods', first, second)).toBe('');
});

describe('a column that is set in no row', () => {
  async function filter(path: string, condition: string) {
    const page = table(['Name'], ['web']);
    Object.assign(page.rows[0]!.object, { spec: { containers: [{ image: 'web:1', restartCount: 7 }] } });
    page.rows[0]!.object.metadata.labels = { version: 'v1' };
    const objectColumns = path.startsWith('.') ? customColumns(`X:${path}`) : labelColumns([path], false);
    return filterAnswer(answerOf(await fresh('eu-1', [page])), [parseCondition(condition)], {
      objectColumns,
    });
  }

  test.each([
    ['.spec.containers[0].imgae', 'X~web', 'image'],
    ['.spec.container[*].image', 'X=web:1', 'containers'],
    ['.spec.containers[0].restartcount', 'X>3', 'restartCount'],
    ['verison', 'VERISON=v1', 'version'],
  ])('is refused if %s is misspelt', async (path, condition, meant) => {
    await expect(filter(path, condition)).rejects.toThrow(`did you mean "${meant}"?`);
  });

  test('may be a field or label that is simply absent', async () => {
    expect(await filter('.metadata.deletionTimestamp', 'X!=<none>')).toEqual([]);
    expect(await filter('canary', 'CANARY=yes')).toEqual([]);
  });
});

test('a cluster that lacks the second column is not judged', async () => {
  const answer = await answerFor('daemonsets.apps', 'apps.shop.example');
  expect(await filterAnswer(answer, [parseCondition('READY<DESIRED')])).toEqual([
    expect.stringMatching(/apps that have no column DESIRED, in eu-2$/),
  ]);
});

test('two columns cannot be ordered where one is not set', async () => {
  const answer = await answerFor('pods');
  const page = table(['Name'], ['up'], ['down']);
  Object.assign(page.rows[0]!.object, { want: 2, have: 2 });
  Object.assign(page.rows[1]!.object, { want: 2 });
  answer.clusters = [await fresh('eu-1', [page])];
  const options = { isCustom: true, objectColumns: customColumns('WANT:.want,HAVE:.have') };
  expect(await filterAnswer(answer, [parseCondition('HAVE<WANT')], options)).toEqual([
    expect.stringContaining('whose HAVE cannot be compared'),
  ]);
});

describe('a pattern that would backtrack for years', () => {
  test('is matched in linear time where that can be done', async () => {
    expect(await names('pods long', String.raw`NAME!~^([A-Z\d]+-?)*$`)).toBe(longName);
  });

  test.each(['^([a-z0-9]+-?){1,20}$', String.raw`^(?=(\w+-?)*$)`, String.raw`^(\w+-?)*\1$`, '(?=(.|.)*!)'])(
    'is otherwise an error, and never "no match": %s',
    async (pattern) => {
      const filtering = filterAnswer(
        await answerFor('pods long'),
        [parseCondition(`NAME~${pattern}`)],
        {},
        new PatternBudget(50),
      );
      await expect(filtering).rejects.toMatchObject({
        code: 'Usage',
        message: expect.stringContaining('over the limit of 0.05s'),
      });
    },
  );

  test('is refused if V8 would take as long to compile it', async () => {
    expect(await names('pods', 'NAME~^(web|db)(-)(0|2)()$')).toBe('web-0 db-0');
    expect(() => parseCondition(`NAME~${String.raw`(?:\b|\B|^)`.repeat(60)}!`)).toThrow('too complex');
  }, 20_000);

  test('shares its limit with every other page and pattern', () => {
    const [budget, condition] = [new PatternBudget(50), parseCondition('NAME~a')];
    const pause = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
    expect(() => Array.from({ length: 7 }, () => budget.spend(condition, pause))).toThrow('over the limit');
  });
});
