import { ApiClient } from '../../../shared/kube/client.ts';

/** A client whose requests are answered by `json`, and never reach a socket. Its watches stay silent. */
export function fakeApi(json: (request) => unknown) {
  return Object.assign(new ApiClient({}), {
    json: async (request) => json(request),
    request: () => new Promise(() => {}),
  });
}
