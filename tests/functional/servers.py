"""Waits for what the SDK has no waiter for."""

from openstack import utils


def _polls(complaint):
    return utils.iterate_timeout(300, complaint, wait=0.5)


def wait_for_host(admin, server):
    for _ in _polls(f'{server.id} got no host'):
        found = admin.compute.get_server(server.id)
        assert found.status != 'ERROR', found.fault
        if found.compute_host:
            return


def delete(admin, server):
    """Delete a server, and wait until its room is free for the next."""
    admin.compute.delete_server(server)
    admin.compute.wait_for_delete(server, interval=1, wait=300)
    # Nova calls a server deleted before it frees the allocation.
    for _ in _polls(f'{server.id} kept its allocation'):
        response = admin.placement.get(f'/allocations/{server.id}')
        if not response.json()['allocations']:
            return
