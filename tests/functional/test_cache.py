"""The cache never changes an answer. ``--no-cache`` is the oracle."""

import concurrent.futures
import itertools
import random
import shutil
import time

import pytest

from osc_virtcheck.collect.nova.client import MOST_CLOCK_SKEW
from tests.functional.faults.injection import refusal
from tools.proxy import Ending, Response

# The smallest with a tight zone.
pytestmark = [pytest.mark.lab, pytest.mark.fleet(100, 3)]

AUDIT = 'hypervisor audit --long --show-passed'
WAVES = 'hypervisor drain waves --moves --long'
OTHER_QUESTIONS = (
    'hypervisor overview',
    'hypervisor headroom --long',
    'hypervisor headroom --by total --cross-zone --long',
    'hypervisor drain waves --cross-zone --long',
    'hypervisor capacity --by project --long',
    'flavor fit --what-if remove-host=node-1',
    'server domain-type --all-projects --long',
)


@pytest.fixture
def ask(openstack, proxy, cache_home):
    def run(question, *words):
        proxy.log.clear()
        env = {**proxy.environment, **cache_home}
        return openstack(question, *words, env=env)

    return run


def has_read_every_server(proxy):
    return any(
        '/servers/detail?all_tenants=1&limit=' in request.path
        and request.path.count('=') == 2
        for request in proxy.log
    )


def test_after_churn(lab, ask, proxy):
    before = ask(WAVES)
    assert has_read_every_server(proxy)
    lab.run('churn', 3)
    lab.archive()

    cached = ask(WAVES)

    assert not has_read_every_server(proxy)
    assert before != cached == ask(WAVES, '--no-cache')


@pytest.fixture
def volume(admin):
    cinder = admin.block_storage
    image = admin.image.find_image('linux')
    made = []

    def create(**options):
        made.append(cinder.create_volume(size=1, **options))
        return cinder.wait_for_status(made[-1], 'available', interval=1)

    yield (
        lambda bootable=False: (
            create(image_id=image.id) if bootable else create()
        )
    )
    for each in made:
        cinder.wait_for_status(
            cinder.get_volume(each), 'available', interval=1
        )
        cinder.delete_volume(each)


@pytest.mark.slow
def test_changes_that_leave_no_trace_in_nova(
    lab, admin, volume, boot, ask, undo
):
    def await_volume(made, status):
        cinder = admin.block_storage
        cinder.wait_for_status(cinder.get_volume(made), status, interval=1)

    def pin(server_id, zone):
        body = {'server': {'pinned_availability_zone': zone}}
        path = f'/servers/{server_id}'
        admin.compute.put(
            path, json=body, microversion='2.104', raise_exc=True
        )

    root, comes, goes = volume(bootable=True), volume(), volume()
    mapping = {
        'uuid': root.id,
        'source_type': 'volume',
        'destination_type': 'volume',
        'boot_index': 0,
    }
    boot('on-a-volume', image_id='', block_device_mapping=[mapping])
    server = boot('with-a-volume')
    admin.compute.stop_server(server)
    admin.compute.wait_for_server(server, 'SHUTOFF', interval=1)
    admin.compute.create_volume_attachment(server, goes)
    await_volume(goes, 'in-use')
    # A refresh reads again whatever changed so shortly before the last one.
    time.sleep(MOST_CLOCK_SKEW.total_seconds())
    before = [ask(question) for question in (AUDIT, WAVES, *OTHER_QUESTIONS)]

    admin.compute.delete_volume_attachment(server, goes)
    await_volume(goes, 'available')
    admin.compute.create_volume_attachment(server, comes)
    await_volume(comes, 'in-use')
    admin.block_storage.set_volume_image_metadata(
        root, hw_architecture='aarch64'
    )
    if lab.major_version('nova') >= 34:
        for (key,) in lab.sql(
            'select uuid from nova_cell1.instances '
            "where host = 'node-3' and not deleted"
        ):
            pin(key, None)
    lab.run('churn', 1)

    after = []
    for question in (AUDIT, WAVES, *OTHER_QUESTIONS):
        after.append(ask(question))
        assert after[-1] == ask(question, '--no-cache'), question
    assert after != before


class Outage:
    """From one request on, its service fails."""

    def __init__(self, start, answer):
        self._count, self._start = itertools.count(), start
        self._answer = answer
        self.service = None

    def __call__(self, request, forward):
        if next(self._count) == self._start:
            self.service = request.service
        if request.service == self.service:
            return self._answer
        return forward(request)


@pytest.mark.slow
def test_faults_in_the_middle_of_a_refresh(lab, ask, proxy, tmp_path):
    cache, copy = tmp_path / 'cache', tmp_path / 'copy'
    sound = proxy.intercept
    ask(AUDIT)
    shutil.copytree(cache, copy)
    lab.run('churn', 3)
    lab.archive()
    expected = ask(AUDIT, '--no-cache')
    assert ask(AUDIT) == expected
    rng = random.Random(1)

    for start in rng.sample(range(5, len(proxy.log) - 5), 6):
        shutil.copytree(copy, cache, dirs_exist_ok=True)
        answer = rng.choice(
            [refusal(403), refusal(500), Response(None, ending=Ending.RESET)]
        )
        proxy.intercept = outage = Outage(start, answer)
        during = ask(AUDIT)
        proxy.intercept = sound

        assert outage.service
        assert during == expected or during.err != expected.err
        assert ask(AUDIT) == expected, (start, outage.service)


@pytest.mark.slow
def test_commands_at_once(lab, ask, tmp_path):
    for seed in range(2):
        with concurrent.futures.ThreadPoolExecutor() as pool:
            results = list(pool.map(ask, [WAVES] * 3))
        assert results == [ask(WAVES, '--no-cache')] * 3
        lab.run('churn', 1, seed)
    assert len(list((tmp_path / 'cache/osc-virtcheck').iterdir())) == 1
