"""Changes to Placement that are undone after a test."""

import uuid

from tests.functional import flavors


class Placement:
    """Placement's API, with whatever a test creates undone afterwards."""

    def __init__(self, admin, undo):
        self._api = admin.placement
        self._undo = undo

    def send(self, method, path, **options):
        return self._api.request(path, method, microversion='1.36', **options)

    def call(self, method, path, **options):
        response = self.send(method, path, **options)
        assert response.ok, response.text
        return response.json() if response.content else None

    def create_name(self, path):
        self.call('PUT', path)
        self._undo.callback(self.call, 'DELETE', path)

    def put(self, provider, part, value):
        path = f'/resource_providers/{provider}/{part}'
        body = self.call('GET', path)
        self.call('PUT', path, json=body | {part: value})
        return body[part]

    def add_provider(self, inventories, traits=(), parent=None):
        body = {'name': flavors.unique(), 'parent_provider_uuid': parent}
        key = self.call('POST', '/resource_providers', json=body)['uuid']
        self._undo.callback(self.call, 'DELETE', f'/resource_providers/{key}')
        self.put(key, 'inventories', inventories)
        self.put(key, 'traits', list(traits))
        return key

    def join(self, provider, aggregate):
        path = f'/resource_providers/{provider}/aggregates'
        before = self.call('GET', path)['aggregates']
        self.put(provider, 'aggregates', [*before, aggregate])
        self._undo.callback(self.put, provider, 'aggregates', before)

    def candidates(self, query):
        """Return the candidates, and none for a query that is rejected."""
        response = self.send('GET', '/allocation_candidates', params=query)
        if response.status_code == 400:
            return {'allocation_requests': [], 'provider_summaries': {}}
        assert response.ok, response.text
        return response.json()

    def allocate(self, allocations):
        """Try to make an allocation, and return the status."""
        path = f'/allocations/{uuid.uuid4()}'
        body = {
            'allocations': allocations,
            'project_id': 'virtcheck',
            'user_id': 'virtcheck',
            'consumer_generation': None,
        }
        response = self.send('PUT', path, json=body)
        if response.ok:
            self._undo.callback(self.call, 'DELETE', path)
        return response.status_code
