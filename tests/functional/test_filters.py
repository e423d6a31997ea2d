"""The filter chain against Nova's own prefilters, Placement and filters."""

import collections
import json
import pathlib
import random
import subprocess
import types

import msgspec
import pytest

from osc_virtcheck.collect import scheduler_config
from osc_virtcheck.facts import file
from osc_virtcheck.maintenance import drain
from osc_virtcheck.model.scheduler_config import DEFAULT_FILTERS
from osc_virtcheck.model.selection import NodeSelector
from osc_virtcheck.scheduler.fit import fit, fit_options
from tests.functional import flavors
from tools import environment

pytestmark = pytest.mark.lab

ORACLE = pathlib.Path(__file__).with_name('scheduler_oracle.py')
TRAIT = 'CUSTOM_VIRTCHECK_LICENSED'
OPTIONAL_FILTERS = (
    'NumInstancesFilter',
    'AggregateImagePropertiesIsolation',
    'AggregateInstanceExtraSpecsFilter',
    'AggregateMultiTenancyIsolation',
    'AggregateNumInstancesFilter',
    'AggregateTypeAffinityFilter',
    'DifferentHostFilter',
    'IsolatedHostsFilter',
    'SameHostFilter',
)
PREFILTERS = (
    'limit_tenants_to_placement_aggregate',
    'enable_isolated_aggregate_filtering',
    'query_placement_for_image_type_support',
    'image_metadata_prefilter',
)
SPECS = (
    {},
    {},
    {f'trait:{TRAIT}': 'required'},
    {'aggregate_instance_extra_specs:ssd': 'true'},
    {'ssd': 'true'},
    {'capabilities:cpu_info:vendor': 'Intel'},
)


@pytest.fixture
def site(admin, lab, aggregate, placement, undo, usable, openstack, tmp_path):
    """A fleet with isolation, groups, and aggregates that are out of step."""
    rng = random.Random(1)
    ids = {
        host: key
        for key, (name, host) in usable.items()
        if host.startswith('node-')
    }
    hosts = sorted(ids)
    servers = lab.sql(
        'select uuid, project_id, host from nova_cell1.instances '
        "where not deleted and host like 'node-%' order by id"
    )
    projects = [
        admin.identity.create_project(name=flavors.unique()).id
        for _ in range(4)
    ]
    for project in projects:
        undo.callback(admin.identity.delete_project, project)
    cases = [
        flavors.case(
            flavors.unique(),
            rng.choice((1, 8)),
            rng.choice((512, 32768)),
            1,
            specs,
        )
        for specs in SPECS
    ]
    placement.create_name(f'/traits/{TRAIT}')
    flavor_ids = undo.enter_context(flavors.created(admin, cases))

    def some(count=6):
        return rng.sample(hosts, count)

    licensed = some()
    for host in licensed[1:] + some(2):
        traits = placement.call(
            'GET', f'/resource_providers/{ids[host]}/traits'
        )['traits']
        undo.callback(placement.put, ids[host], 'traits', traits)
        placement.put(ids[host], 'traits', list({*traits, TRAIT}))
    isolated = aggregate(licensed, **{f'trait:{TRAIT}': 'required'})
    kept = aggregate(some(), filter_tenant_id=projects[0])
    aggregate(
        some(),
        filter_tenant_id_a=projects[1],
        filter_tenant_id_b=servers[0][1],
    )
    aggregate(some(), filter_tenant_id=f'{projects[2]}, {projects[0]}')
    aggregate(some(), ssd='true', max_instances_per_host='5')
    aggregate(some(), instance_type=cases[0]['flavor']['name'])
    aggregate(some(), os_distro='windows, debian', hw_disk_bus='scsi')
    zones = [a for a in admin.compute.aggregates() if a.availability_zone]
    for each in (isolated, kept, *zones):
        outside = [host for host in hosts if host not in each.hosts]
        placement.join(ids[rng.choice(outside)], each.uuid)

    images = []
    for properties in (
        {'os_distro': 'debian'},
        {'os_distro': 'fedora', 'hw_disk_bus': 'virtio'},
        {'hw_disk_bus': 'scsi'},
    ):
        image = admin.image.create_image(
            flavors.unique(),
            data=b'x' * 512,
            disk_format='raw',
            container_format='bare',
            allow_duplicates=True,
            **properties,
        )
        undo.callback(admin.image.delete_image, image)
        images.append(
            {'id': image.id, 'disk_format': 'raw', 'properties': properties}
        )

    # A server is in one group at most, and the fleet has groups of its own.
    query = 'select instance_uuid from nova_api.instance_group_member'
    taken = {key for (key,) in lab.sql(query)}
    ungrouped = [server for server in servers if server[0] not in taken]
    groups, members = [], rng.sample(ungrouped, 120)
    for policy, count, rules in (
        ('anti-affinity', 30, {}),
        ('anti-affinity', 80, {'max_server_per_host': 2}),
        ('affinity', 3, {}),
        ('affinity', 0, {}),
    ):
        options = {'rules': rules} if rules else {}
        group = admin.compute.create_server_group(
            name=flavors.unique(), policy=policy, **options
        )
        undo.callback(admin.compute.delete_server_group, group)
        groups.append(group.id)
        # Only a boot adds a member, and the fleet's servers never booted.
        rows = ','.join(
            f"('{members.pop()[0]}', @id, now())" for _ in range(count)
        )
        if rows:
            lab.sql(
                'select id into @id from nova_api.instance_groups where '
                f"uuid = '{group.id}'; "
                'insert into nova_api.instance_group_member (instance_uuid, '
                f'group_id, created_at) values {rows}'
            )

    path = tmp_path / 'facts.json'
    saved = openstack('hypervisor facts save --file', path, output=None)
    assert saved.code == 0, saved.err
    return types.SimpleNamespace(
        snapshot=file.load(str(path)),
        hosts=hosts,
        servers=[server[0] for server in servers],
        projects=projects,
        flavors=flavor_ids,
        images=images,
        groups=groups,
        # In a zone of a few hosts, most requests would find none.
        zones=[
            each.availability_zone
            for each in zones
            if each.availability_zone not in lab.planted['tight_zones']
        ],
    )


def configuration(site, rng, *, everything):
    def chosen(names):
        return [name for name in names if everything or rng.random() < 0.5]

    prefilters = chosen(PREFILTERS)
    if not everything and rng.random() < 0.2:
        prefilters.append('placement_aggregate_required_for_tenants')
    return '\n'.join(
        (
            '[filter_scheduler]',
            'enabled_filters = '
            f'{",".join((*DEFAULT_FILTERS, *chosen(OPTIONAL_FILTERS)))}',
            f'max_instances_per_host = {16 if everything else 50}',
            f'isolated_hosts = {",".join(rng.sample(site.hosts, 20))}',
            f'isolated_images = {site.images[0]["id"]}',
            'restrict_isolated_hosts_to_isolated_images = '
            f'{rng.random() < 0.5}',
            '[scheduler]',
            'max_placement_results = 100000',
            *(f'{name} = true' for name in prefilters),
        )
    )


def request(site, rng):
    def seldom(choices):
        return rng.choice(choices) if rng.random() < 0.3 else None

    hint = seldom(('same_host', 'different_host'))
    return {
        'flavor': rng.choice(site.flavors),
        'image': rng.choice(site.images),
        'project': rng.choice(site.projects),
        'zone': seldom(site.zones),
        'group': seldom(site.groups),
        'hints': {hint: rng.sample(site.servers, 20)} if hint else {},
    }


def with_config(site, path):
    config = scheduler_config.read([path])
    return msgspec.structs.replace(site.snapshot, scheduler_config=config)


def our_fit(snapshot, case):
    options = fit_options.Options(
        [case['flavor']],
        case['image']['id'],
        project=case['project'],
        server_group=case['group'],
        hints=case['hints'],
        host_zone=case['zone'],
    )
    return fit.answer(snapshot, options).rows[0].fit


def novas_hosts(lab, cases):
    done = subprocess.run(
        [
            environment.LAB_SCRIPT,
            'python',
            ORACLE,
            lab.dir / 'etc/nova-base.conf',
            lab.dir / 'etc/nova.conf',
        ],
        input=json.dumps(cases),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ('configurations', 'requests'),
    [(4, 15), pytest.param(12, 90, marks=pytest.mark.slow)],
)
def test_the_same_hosts_pass(lab, site, tmp_path, configurations, requests):
    rng, cases = random.Random(2), {}
    for number in range(configurations):
        path = tmp_path / f'{number}.conf'
        path.write_text(configuration(site, rng, everything=not number))
        cases[str(path)] = [request(site, rng) for _ in range(requests)]

    expected = novas_hosts(lab, cases)

    wrong, steps = [], collections.Counter()
    for path, its_cases in cases.items():
        snapshot = with_config(site, path)
        for case, theirs in zip(its_cases, expected[path], strict=True):
            found = our_fit(snapshot, case)
            steps.update(step.filter_name for step in found.steps)
            # Placement cannot know that this one's KVM is broken.
            theirs = {
                name for name in theirs if not name.startswith('compute-02')
            }
            out = {s.name: step.name for step in found.steps for s in step.out}
            ours = {state.name for state in found.places}
            for name in sorted(theirs ^ ours)[:1]:
                wrong.append(
                    f'{path}: {name} is {out.get(name, "kept")}, {len(ours)} '
                    f'for {len(theirs)}: {case} {found.spec.flavor}'
                )
    assert not wrong, '\n'.join(wrong[:10])
    # Each should rule out some host. The small sample can miss a few.
    idle = {
        *OPTIONAL_FILTERS,
        'require_tenant_aggregate',
        'isolate_aggregates',
    } - steps.keys()
    assert len(idle) <= (0 if configurations > 10 else 3), idle
    answers = [hosts for some in expected.values() for hosts in some]
    assert answers.count([]) < len(answers) * 0.7


@pytest.mark.slow
# The fleet's servers are of one project, whose aggregate has only six hosts.
@pytest.mark.parametrize(('limit_tenants', 'least'), [(True, 1), (False, 30)])
def test_the_scheduler_accepts_each_target_of_a_drain(
    lab, site, tmp_path, limit_tenants, least
):
    rng, path = random.Random(3), tmp_path / 'nova.conf'
    option = 'limit_tenants_to_placement_aggregate'
    text = configuration(site, rng, everything=True)
    path.write_text(
        text.replace(f'{option} = true', f'{option} = {limit_tenants}')
    )
    options = drain.Options(NodeSelector(tuple(rng.sample(site.hosts, 20))))
    plan = drain.answer(with_config(site, str(path)), options).rows
    moves = [move for move in plan if move.target]

    cases = {str(path): [{'server': move.server.id} for move in moves]}
    accepted = novas_hosts(lab, cases)[str(path)]

    refused = [
        (
            move.server.id,
            move.target.hypervisor_hostname,
            move.not_checked.names,
        )
        for move, hosts in zip(moves, accepted, strict=True)
        if move.target.hypervisor_hostname not in hosts
    ]
    assert refused[:3] == []
    assert len(moves) > least
