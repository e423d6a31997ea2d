"""Waits for what the SDK has no waiter for."""

import time


def wait_until(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f'timed out waiting for {what}'
        time.sleep(1)


def delete_server(admin, server):
    """Delete a server, and wait until its room is free for the next."""
    admin.compute.delete_server(server)
    admin.compute.wait_for_delete(server, interval=1, wait=300)
    # Nova calls a server deleted before it frees the allocation.
    path = f'/allocations/{server.id}'
    wait_until(
        lambda: not admin.placement.get(path).json()['allocations'],
        f'Nova to free the allocation of {server.id}',
        seconds=300,
    )


def await_heartbeat(admin, host):
    def last():
        (service,) = admin.compute.services(host=host, binary='nova-compute')
        return service.updated_at

    before = last()
    wait_until(lambda: last() != before, f'{host} to come back', seconds=180)
