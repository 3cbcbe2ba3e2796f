import { afterEach, expect, test, vi } from 'vitest';
import { mergeInitSettings } from '../../../../../plugin/commands/setup/hub-settings.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { fakeApi } from '../../../support/fake-api.ts';

const release = 'registry.example.com/fed:0.3.0';
const older = 'registry.example.com/fed:0.2.0';
afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

/** The image that `init` settles on and what it says, in a control plane that has objects of the kind `existing`. */
async function settle(
  stored: object | undefined,
  given: object,
  { built = release, existing = 'none' } = {},
) {
  vi.stubEnv('KUBECTL_FED_RELEASE_IMAGE', built).resetModules();
  const write = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  const { baseSettings } = await import('../../../../../plugin/commands/setup/default-image.ts');
  const client = fakeApi(({ path }) => {
    if (path.includes(`/${existing}/`)) return { metadata: {} };
    throw new FedError('NotFound', path);
  });
  const { image } = mergeInitSettings(await baseSettings(stored, given, client), given);
  return { image, said: write.mock.calls.join('') };
}

test("a first init takes the release's image, and says so", async () => {
  expect(await settle(undefined, {})).toEqual({ image: release, said: expect.stringContaining(release) });
});

test.each([
  [undefined, { image: 'mine' }, 'mine'],
  [undefined, { externalHub: 'hub:1' }, undefined],
  [{ image: 'mine' }, {}, 'mine'],
  [{ image: release }, {}, release],
  [{ image: older }, { image: 'mine' }, 'mine'],
  [{ externalHub: 'hub:1' }, {}, undefined],
])('with the settings %j and the flags %j, the image is %s', async (stored, given, image) => {
  expect(await settle(stored, given)).toEqual({ image, said: '' });
});

test('the image of another release stays, and the way to upgrade is named', async () => {
  expect(await settle({ image: older }, {})).toEqual({
    image: older,
    said: expect.stringContaining(`add --image ${release}`),
  });
});

test.each([
  ['a build from a checkout', undefined, {}, { built: '' }],
  ['an empty --image', undefined, { image: '' }, {}],
  ['settings that name no image, as kustomize leaves them', {}, {}, {}],
  ['a Deployment with no settings', undefined, {}, { existing: 'deployments' }],
  ['an APIService with no settings', undefined, {}, { existing: 'apiservices' }],
])('there is no default with %s', async (_, stored, given, options) => {
  await expect(settle(stored, given, options)).rejects.toThrow('init needs --image');
});
