"""A stand-in for the OpenStack APIs, at the level of HTTP.

It answers in the shapes that the lab's services do, quirks included. The
real client and SDK run above it.
"""

import datetime
import email.utils
import http
import itertools
import json
import re
import urllib.parse
import uuid

import requests_mock

REGION = 'RegionOne'
URLS = {
    'identity': 'http://keystone.test/v3',
    'compute': 'http://nova.test/v2.1',
    'placement': 'http://placement.test',
    'image': 'http://glance.test',
    'block-storage': 'http://cinder.test/v3',
    'network': 'http://neutron.test',
}
ADMIN_PROJECT = 'a' * 32
OTHER_PROJECT = 'b' * 32
LONG_AGO = datetime.datetime(2019, 1, 1, tzinfo=datetime.timezone.utc)

BROKEN_TRAITS = ('COMPUTE_NET_VIF_MODEL_VIRTIO', 'COMPUTE_STORAGE_VIRTIO_FS')
KVM_TRAITS = (*BROKEN_TRAITS, 'COMPUTE_STORAGE_BUS_VIRTIO')
TCG_TRAITS = (*KVM_TRAITS, 'COMPUTE_NET_VIF_MODEL_LAN9118')

_GONE_IN_2_88 = (
    'cpu_info',
    'vcpus',
    'vcpus_used',
    'memory_mb',
    'memory_mb_used',
    'local_gb',
    'disk_available_least',
    'running_vms',
)
_POWER_STATES = {'ACTIVE': 1, 'PAUSED': 3, 'SHUTOFF': 4, 'SUSPENDED': 4}
_ROUTES = []


class Refusal(Exception):
    def __init__(self, status, message=''):
        self.status = status
        self.message = message


def route(service, pattern):
    def register(handler):
        _ROUTES.append(
            (re.compile(re.escape(URLS[service]) + pattern), handler)
        )
        return handler

    return register


def stock(total, used=0, *, reserved=0, ratio=1.0, **units):
    """Describe one resource class of a provider."""
    return {
        'used': used,
        'total': total,
        'reserved': reserved,
        'allocation_ratio': ratio,
        'min_unit': 1,
        'max_unit': total,
        'step_size': 1,
        **units,
    }


def _capacity(entry):
    return int(
        (entry['total'] - entry['reserved']) * entry['allocation_ratio']
    )


class FakeCloud:
    def __init__(self, mocker):
        self.mocker = mocker
        self.hypervisors = []
        self.providers = {}
        self.aggregates = []
        self.servers = []
        self.migrations = []
        self.consumer_types = {}
        self.server_groups = []
        self.flavors = []
        self.flavor_access = {}
        self.limits = {}
        self.registered_limits = []
        self.images = {}
        self.unused_traits = set()
        self.volumes = {}
        self.subnets = []
        self.ports = []
        # By service host, for those that are not in the first cell.
        self.cells = {}
        self.consoles = {}
        self.last_actions = {}
        self.shares = {}
        self.default_zone = 'nova'
        # Providers that Nova failed to add to an aggregate in Placement.
        self.not_mirrored = set()
        self.catalog = set(URLS)
        self.other_services = []
        self.versions = ('2.1', '2.103')
        self.page_size = 1000
        self.max_candidates = None
        self.is_admin = True
        self.down_cell_hosts = set()
        # Of the Date header, if there is to be one.
        self.clock = None
        # By service host. Others booted long ago, and have just reported.
        self.booted_at = {}
        self.reported_at = {}
        self.time_zone = datetime.timezone.utc
        self._ids = itertools.count(1)
        mocker.register_uri(
            requests_mock.ANY, requests_mock.ANY, text=self._answer
        )

    # Filling it

    def new_id(self):
        return str(uuid.uuid5(uuid.NAMESPACE_OID, str(next(self._ids))))

    def add_provider(self, name, resources, traits=(), parent=None, **more):
        key = more.pop('uuid', None) or self.new_id()
        self.providers[key] = {
            'uuid': key,
            'name': name,
            'parent_provider_uuid': parent,
            'root_provider_uuid': parent or key,
            'resources': resources,
            'traits': list(traits),
            'aggregates': [],
            'allocations': {},
            'generation': 0,
            **more,
        }
        return key

    def allocate(self, consumer, provider, **amounts):
        """Let a consumer hold resources, which then count as used."""
        record = self.providers[provider]
        record['generation'] += 1
        record['allocations'][consumer] = {'resources': amounts}
        for name, amount in amounts.items():
            record['resources'][name]['used'] += amount

    def free(self, consumer):
        """Delete a consumer's allocations, which raises no generation."""
        for record in self.providers.values():
            held = record['allocations'].pop(consumer, {'resources': {}})
            for name, amount in held['resources'].items():
                record['resources'][name]['used'] -= amount

    def add_host(self, name, traits=KVM_TRAITS, resources=None, **fields):
        """Add a hypervisor ``NAME.test`` with its provider; return its ID."""
        if resources is None:
            resources = {
                'VCPU': stock(8),
                'MEMORY_MB': stock(16384),
                'DISK_GB': stock(100),
            }
        totals = {key: entry['total'] for key, entry in resources.items()}
        record = {
            'id': self.new_id(),
            'hypervisor_hostname': f'{name}.test',
            'service': {'host': name, 'disabled_reason': None},
            'state': 'up',
            'status': 'enabled',
            'hypervisor_type': 'QEMU',
            'hypervisor_version': 8002002,
            'host_ip': '127.0.0.1',
            'cpu_info': {
                'arch': 'x86_64',
                'vendor': 'Intel',
                'model': 'Broadwell',
                'features': ['vmx', 'avx2'],
            },
            'vcpus': totals.get('VCPU', 0),
            'memory_mb': totals.get('MEMORY_MB', 0),
            'local_gb': totals.get('DISK_GB', 0),
            'running_vms': None,
            **fields,
        }
        self.hypervisors.append(record)
        self.add_provider(
            record['hypervisor_hostname'], resources, traits, uuid=record['id']
        )
        return record['id']

    def add_bare_metal(self, used=0, reserved=0, enrolled=True):
        name = self.new_id()
        node = {'CUSTOM_BAREMETAL': stock(1, used, reserved=reserved)}
        return self.add_host(
            'ironic',
            traits=(),
            resources=node if enrolled else {},
            id=name,
            hypervisor_hostname=name,
            hypervisor_type='ironic',
            hypervisor_version=1,
            cpu_info={},
        )

    def add_aggregate(self, name, hosts, **metadata):
        self.aggregates.append(
            {
                'id': len(self.aggregates) + 1,
                'uuid': self.new_id(),
                'name': name,
                'hosts': list(hosts),
                'metadata': metadata,
            }
        )

    def add_flavor(self, name, vcpus=1, ram=512, disk=1, specs=None, **more):
        self.flavors.append(
            {
                'id': self.new_id(),
                'name': name,
                'vcpus': vcpus,
                'ram': ram,
                'disk': disk,
                'swap': 0,
                'OS-FLV-EXT-DATA:ephemeral': 0,
                'os-flavor-access:is_public': True,
                'extra_specs': specs or {},
                **more,
            }
        )

    def add_image(self, **properties):
        key = self.new_id()
        self.images[key] = properties
        return key

    def add_volume(self, *, encrypted=False, zone='nova', **image_metadata):
        key = self.new_id()
        self.volumes[key] = {
            'id': key,
            'encrypted': encrypted,
            'availability_zone': zone,
        }
        if image_metadata:
            self.volumes[key]['volume_image_metadata'] = image_metadata
        return key

    def add_segment(self, hosts, server_ids=()):
        """Add a segment of a routed network, and a port for each server."""
        key, subnet = self.new_id(), self.new_id()
        name = f'Neutron segment id {key}'
        self.add_aggregate(name, hosts)
        self.add_provider(
            name,
            {'IPV4_ADDRESS': stock(250)},
            uuid=key,
            aggregates=[self.aggregates[-1]['uuid']],
        )
        self.subnets.append({'id': subnet, 'segment_id': key})
        self.ports += [
            {
                'id': self.new_id(),
                'device_id': server_id,
                'device_owner': 'compute:nova',
                'fixed_ips': [{'subnet_id': subnet}],
            }
            for server_id in server_ids
        ]
        return key

    def add_server(
        self, name, host, status='ACTIVE', image=None, volumes=(), **fields
    ):
        """Add a server on ``HOST.test``. The last volume is its root disk."""
        if image is None and not volumes:
            image = self.add_image()
        record = {
            'id': self.new_id(),
            'name': name,
            'status': status,
            'tenant_id': ADMIN_PROJECT,
            'created': '2020-01-01T00:00:00Z',
            'updated': '2020-01-01T00:00:00Z',
            'config_drive': '',
            'image': {'id': image, 'properties': dict(self.images[image])}
            if image
            else '',
            'flavor': {
                'original_name': 'small',
                'vcpus': 1,
                'ram': 512,
                'disk': 1,
                'ephemeral': 0,
                'swap': 0,
                'extra_specs': {},
            },
            'os-extended-volumes:volumes_attached': [
                {'id': v} for v in volumes
            ],
            'OS-EXT-STS:power_state': _POWER_STATES.get(status, 0),
            'OS-EXT-STS:task_state': None,
            'OS-EXT-AZ:availability_zone': 'nova',
            'OS-EXT-SRV-ATTR:host': host,
            'OS-EXT-SRV-ATTR:hypervisor_hostname': host and f'{host}.test',
            'OS-EXT-SRV-ATTR:instance_name': f'instance-{len(self.servers)}',
            'OS-EXT-SRV-ATTR:root_device_name': '/dev/vda',
            **fields,
        }
        self.servers.append(record)
        return record['id']

    def add_server_group(self, name, policy, members, **rules):
        self.server_groups.append(
            {
                'id': self.new_id(),
                'name': name,
                'policy': policy,
                'rules': rules,
                'members': list(members),
                'project_id': ADMIN_PROJECT,
            }
        )

    def fail(self, pattern, *responses):
        """Answer matching URLs with these responses, the last one for ever.

        A status code stands for a bare response, and None for the real one.
        """
        shorthand = {None: {'text': self._answer}}
        self.mocker.register_uri(
            requests_mock.ANY,
            re.compile(pattern),
            [
                r
                if isinstance(r, dict)
                else shorthand.get(r, {'status_code': r})
                for r in responses
            ],
        )

    def edit(self, pattern, change):
        """Let a function change the body of each answer to matching URLs."""

        def answer(request, context):
            body = json.loads(self._answer(request, context))
            change(body)
            return json.dumps(body)

        self.fail(pattern, {'text': answer})

    def requests(self, pattern=''):
        history = self.mocker.request_history
        return [
            request for request in history if re.search(pattern, request.url)
        ]

    # Answering

    def _answer(self, request, context):
        url, _, query = request.url.partition('?')
        request.params = dict(urllib.parse.parse_qsl(query))
        context.headers['Content-Type'] = 'application/json'
        context.headers['X-Subject-Token'] = 'the-token'
        if self.clock:
            context.headers['Date'] = email.utils.format_datetime(
                self.clock, usegmt=True
            )
        try:
            for pattern, handler in _ROUTES:
                if match := pattern.fullmatch(url.rstrip('/')):
                    return json.dumps(handler(self, request, *match.groups()))
            raise Refusal(http.HTTPStatus.NOT_FOUND)
        except Refusal as refusal:
            context.status_code = refusal.status
            return json.dumps({'error': {'message': refusal.message}})

    def _version(self, request):
        text = request.headers['OpenStack-API-Version'].split()[1]
        asked, oldest, newest = (
            tuple(map(int, version.split('.')))
            for version in (text, *self.versions)
        )
        if not oldest <= asked <= newest:
            raise Refusal(406)
        return asked

    def _enforce(self, rule):
        if not self.is_admin:
            raise Refusal(403, f"Policy doesn't allow {rule} to be performed.")

    def _page(self, request, records, key='id'):
        ids = [record[key] for record in records]
        start = 0
        if marker := request.params.get('marker'):
            if marker not in ids:
                raise Refusal(400, 'marker not found')
            start = ids.index(marker) + 1
        size = min(self.page_size, int(request.params.get('limit', 1000)))
        return records[start : start + size]

    @staticmethod
    def _found(records, key):
        if key not in records:
            raise Refusal(404)
        return records[key]

    @staticmethod
    def _version_document(service, name, path='', **more):
        link = {'rel': 'self', 'href': URLS[service] + path}
        return {'id': name, 'status': 'CURRENT', 'links': [link], **more}

    @route('identity', '')
    def _keystone(self, request):
        return {'version': self._version_document('identity', 'v3.14')}

    @route('identity', '/auth/tokens')
    def _token(self, request):
        domain = {'id': 'default', 'name': 'Default'}
        catalog = [
            {
                'type': kind,
                'name': kind,
                'endpoints': [
                    {
                        'interface': 'public',
                        'url': URLS[kind],
                        'region': REGION,
                    }
                ],
            }
            for kind in self.catalog
        ] + self.other_services
        return {
            'token': {
                'methods': ['password'],
                'expires_at': '2999-01-01T00:00:00Z',
                'user': {'id': 'u', 'name': 'admin', 'domain': domain},
                'project': {
                    'id': ADMIN_PROJECT,
                    'name': 'admin',
                    'domain': domain,
                },
                'catalog': catalog,
                'roles': [{'name': 'admin' if self.is_admin else 'reader'}],
            }
        }

    @route('identity', '/registered_limits')
    def _registered_limits(self, request):
        names = self.registered_limits
        return {'registered_limits': [{'resource_name': n} for n in names]}

    @route('identity', '/projects(?:/(.+))?')
    def _projects(self, request, key):
        self._enforce('identity:list_projects')
        projects = {
            ADMIN_PROJECT: {'id': ADMIN_PROJECT, 'name': 'admin'},
            OTHER_PROJECT: {'id': OTHER_PROJECT, 'name': 'other'},
        }
        if key:
            return {'project': self._found(projects, key)}
        name = request.params.get('name')
        return {
            'projects': [
                p for p in projects.values() if name in (None, p['name'])
            ]
        }

    @route('compute', '')
    def _nova(self, request):
        oldest, newest = self.versions
        return {
            'version': self._version_document(
                'compute', 'v2.1', min_version=oldest, version=newest
            )
        }

    def _sums(self, record):
        """Nova agrees with Placement, unless a test sets these."""
        found = self.providers.get(record['id'], {}).get('resources', {})
        sums = {name: e['used'] + e['reserved'] for name, e in found.items()}
        return {
            'vcpus_used': sums.get('VCPU', 0) + sums.get('PCPU', 0),
            'memory_mb_used': sums.get('MEMORY_MB', 0),
            # As with local disks.
            'disk_available_least': record['local_gb']
            - sums.get('DISK_GB', 0),
        }

    def _uptime(self, record, *, from_host):
        host = record['service']['host']
        now = self.clock or datetime.datetime.now(datetime.timezone.utc)
        if not from_host:
            now = self.reported_at.get(host, now)
        elif record.get('state') != 'up':
            return None
        span = now - self.booted_at.get(host, LONG_AGO)
        hours, minutes = divmod(span.seconds // 60, 60)
        days = f'{span.days} day{"s" * (span.days > 1)}, ' if span.days else ''
        rest = f'{hours:2}:{minutes:02}' if hours else f'{minutes} min'
        return (
            f' {now.astimezone(self.time_zone):%H:%M:%S} up {days}{rest},  '
            '0 user,  load average: 0.47, 0.79, 1.12\n'
        )

    def _hypervisor_views(self, request, records):
        hidden = ()
        if self._version(request) >= (2, 88):
            hidden = _GONE_IN_2_88
            asks = int(self.versions[1].split('.')[1]) < 100
            records = [
                {'uptime': self._uptime(r, from_host=asks), **r}
                for r in records
                if r['service']
            ]
        return [
            {
                key: value
                for key, value in (self._sums(record) | record).items()
                if key not in hidden
            }
            for record in records
            # Nova drops these after it has cut the page.
            if record['service'] is not None
        ]

    @route('compute', '/os-hypervisors/detail')
    def _hypervisor_list(self, request):
        self._enforce('os_compute_api:os-hypervisors:list-detail')
        if pattern := request.params.get('hypervisor_hostname_pattern'):
            records = [
                record
                for record in self.hypervisors
                if pattern.lower() in record['hypervisor_hostname'].lower()
            ]
            if not records:
                raise Refusal(404)
        else:
            records = self._page(request, self.hypervisors)
        return {'hypervisors': self._hypervisor_views(request, records)}

    @route('compute', '/os-hypervisors/(.+)/uptime')
    def _hypervisor_uptime(self, request, key):
        self._enforce('os_compute_api:os-hypervisors:uptime')
        if self._version(request) >= (2, 88):
            raise Refusal(404)
        record = self._found({h['id']: h for h in self.hypervisors}, key)
        if not (uptime := self._uptime(record, from_host=True)):
            raise Refusal(400, 'Compute service is unavailable at this time.')
        return {'hypervisor': {'id': key, 'uptime': uptime}}

    @route('compute', '/os-hypervisors/(.+)')
    def _hypervisor(self, request, key):
        self._enforce('os_compute_api:os-hypervisors:show')
        records = [h for h in self.hypervisors if h.get('id') == key]
        views = self._hypervisor_views(request, records)
        return {'hypervisor': self._found({v['id']: v for v in views}, key)}

    @route('compute', '/os-services')
    def _services(self, request):
        self._version(request)
        self._enforce('os_compute_api:os-services:list')
        zones = {
            host: zone
            for aggregate in self.aggregates
            if (zone := aggregate['metadata'].get('availability_zone'))
            for host in aggregate['hosts']
        }
        hosts = {
            h['service']['host'] for h in self.hypervisors if h['service']
        }
        if self._version(request) < (2, 53):
            return {'services': list(self._service_rows(hosts))}
        wanted = request.params.get('host')
        return {
            'services': [
                {'host': host, 'status': 'UNKNOWN'}
                if host in self.down_cell_hosts
                else {
                    'host': host,
                    'status': 'enabled',
                    'zone': zones.get(host, self.default_zone),
                }
                for host in sorted(hosts)
                if wanted is None or wanted.lower() == host.lower()
            ]
        }

    def _service_rows(self, hosts):
        for cell in sorted({1, *self.cells.values()}):
            own = [
                host
                for host in sorted(hosts - self.down_cell_hosts)
                if self.cells.get(host, 1) == cell
            ]
            yield {'id': 1, 'binary': 'nova-conductor', 'host': 'control'}
            for number, host in enumerate(own, 2):
                yield {'id': number, 'binary': 'nova-compute', 'host': host}

    @route('compute', '/os-aggregates')
    def _aggregates(self, request):
        self._version(request)
        self._enforce('os_compute_api:os-aggregates:index')
        return {'aggregates': self.aggregates}

    @route('compute', '/os-server-groups')
    def _server_groups(self, request):
        self._version(request)
        assert 'all_projects' in request.params
        rest = self.server_groups[int(request.params['offset']) :]
        return {'server_groups': rest[: self.page_size]}

    @route('compute', '/limits')
    def _limits(self, request):
        absolute = {
            **dict.fromkeys(
                ('maxTotalInstances', 'maxTotalCores', 'maxTotalRAMSize'), -1
            ),
            **dict.fromkeys(
                ('totalInstancesUsed', 'totalCoresUsed', 'totalRAMUsed'), 0
            ),
            **self.limits.get(request.params['tenant_id'], {}),
        }
        return {'limits': {'absolute': absolute}}

    @route('compute', '/flavors/([^/]+)/os-flavor-access')
    def _flavor_access(self, request, key):
        projects = self.flavor_access.get(key, ())
        return {'flavor_access': [{'tenant_id': p} for p in projects]}

    @route('compute', '/flavors/detail')
    def _flavor_list(self, request):
        self._version(request)
        assert request.params['is_public'] == 'None'
        return {'flavors': self._page(request, self.flavors)}

    def _in_down_cell(self, server):
        return server['OS-EXT-SRV-ATTR:host'] in self.down_cell_hosts

    def _server_view(self, request, server):
        if self._in_down_cell(server):
            return {
                'id': server['id'],
                'tenant_id': server['tenant_id'],
                'status': 'UNKNOWN',
            }
        view = {
            key: value
            for key, value in server.items()
            if self.is_admin or not key.startswith('OS-EXT-SRV-ATTR')
        }
        if self._version(request) >= (2, 96):
            view.setdefault('pinned_availability_zone', None)
        else:
            view.pop('pinned_availability_zone', None)
        if self._version(request) < (2, 98) and view.get('image'):
            view['image'] = {'id': view['image']['id']}
        elif image := view.get('image'):
            # As from Nova 32 on.
            shown = {
                name: value
                for name, value in image['properties'].items()
                if not name.startswith('trait:')
            }
            view['image'] = {**image, 'properties': shown}
        return view

    @route('compute', '/servers(?:/detail)?')
    def _server_list(self, request):
        params = request.params
        project = ADMIN_PROJECT
        if 'all_tenants' in params:
            self._enforce('os_compute_api:servers:detail:get_all_tenants')
            project = params.get('project_id')
        servers = [
            server
            for server in self.servers
            if project in (None, server['tenant_id'])
            and params.get('host') in (None, server['OS-EXT-SRV-ATTR:host'])
            and re.search(params.get('name', ''), server['name'])
            and params.get('status') in (None, server['status'])
            and params.get('task_state')
            in (None, server['OS-EXT-STS:task_state'])
            and params.get('uuid') in (None, server['id'])
            and params.get('changes-since', '')[:19]
            <= server.get('updated', '')
            and re.search(
                params.get('node', ''),
                server['OS-EXT-SRV-ATTR:hypervisor_hostname'] or '',
            )
            and server['status'].endswith('DELETED')
            == (params.get('deleted') == 'true')
        ]
        # A server that is not scheduled yet comes first, in any order.
        servers.sort(
            key=lambda s: (
                s['status'] != 'BUILD' or bool(s['OS-EXT-SRV-ATTR:host'])
            )
        )
        if any(
            s['id'] == params.get('marker') and self._in_down_cell(s)
            for s in servers
        ):
            raise Refusal(500)
        stubs = [] if params else [s for s in servers if self._in_down_cell(s)]
        page = self._page(
            request, [s for s in servers if not self._in_down_cell(s)]
        )
        return {
            'servers': [self._server_view(request, s) for s in stubs + page]
        }

    def _server_by_id(self, key):
        return self._found(
            {s['id']: s for s in self.servers if s['status'] != 'DELETED'}, key
        )

    @route('compute', '/os-migrations')
    def _migration_list(self, request):
        self._enforce('os_compute_api:os-migrations:index')
        status = request.params.get('status')
        records = [m for m in self.migrations if status in (None, m['status'])]
        return {'migrations': self._page(request, records[::-1], 'uuid')}

    @route('compute', '/servers/([^/]+)')
    def _server(self, request, key):
        return {'server': self._server_view(request, self._server_by_id(key))}

    @route('compute', '/servers/([^/]+)/os-volume_attachments')
    def _attachments(self, request, key):
        devices = self._devices(self._server_by_id(key))
        return {
            'volumeAttachments': [
                {'volumeId': volume_id, 'device': device}
                for volume_id, device in devices.items()
            ]
        }

    @staticmethod
    def _devices(server):
        volumes = server['os-extended-volumes:volumes_attached']
        letters = reversed('abcdef'[: len(volumes)])
        return {
            volume['id']: f'/dev/vd{letter}'
            for volume, letter in zip(volumes, letters, strict=True)
        }

    @route('compute', '/servers/([^/]+)/shares')
    def _shares(self, request, key):
        assert self._version(request) >= (2, 97)
        return {'shares': [{'share_id': s} for s in self.shares.get(key, ())]}

    @route('compute', '/servers/([^/]+)/os-instance-actions')
    def _last_action(self, request, key):
        action = self.last_actions.get(key, 'create')
        return {'instanceActions': [{'action': action, 'request_id': 'req-1'}]}

    @route('compute', '/servers/([^/]+)/action')
    def _console(self, request, key):
        assert request.json() == {'os-getConsoleOutput': {}}
        return {'output': self.consoles.get(key, '')}

    @route('image', '')
    def _glance(self, request):
        return {'versions': [self._version_document('image', 'v2.16', '/v2')]}

    @route('image', '/v2/images/(.+)')
    def _image(self, request, key):
        fields = self._found(self.images, key)
        return {
            'id': key,
            'status': 'active',
            'name': None,
            'min_ram': 0,
            'min_disk': 0,
            'size': None,
            'os_hidden': False,
            'updated_at': '2019-01-01T00:00:00Z',
            **fields,
        }

    @route('image', '/v2/images')
    def _image_list(self, request):
        params = request.params
        images = [
            self._image(request, key)
            for key, fields in self.images.items()
            if fields.get('os_hidden', False) == ('os_hidden' in params)
            and params.get('name') in (None, f'eq:{fields.get("name")}')
        ]
        page = self._page(request, images)
        more = {'next': '/v2/images'} if len(page) == self.page_size else {}
        return {'images': page, **more}

    @route('block-storage', '')
    def _cinder(self, request):
        return {'versions': [self._version_document('block-storage', 'v3.0')]}

    def _volume_views(self, all_projects):
        """Each volume belongs to the project of its server."""
        views = {k: {**v, 'attachments': []} for k, v in self.volumes.items()}
        for server in self.servers:
            for key, device in self._devices(server).items():
                if not (all_projects or server['tenant_id'] == ADMIN_PROJECT):
                    views.pop(key, None)
                elif key in views:
                    views[key]['attachments'].append(
                        {'server_id': server['id'], 'device': device}
                    )
        return views

    def _linked_page(self, request, name, records):
        page = self._page(request, records)
        is_full = len(page) == self.page_size
        more = {f'{name}_links': [{'rel': 'next'}]} if is_full else {}
        return {name: page, **more}

    @route('block-storage', '/volumes/detail')
    def _volume_list(self, request):
        all_projects = self.is_admin and 'all_tenants' in request.params
        views = self._volume_views(all_projects)
        return self._linked_page(request, 'volumes', list(views.values()))

    @route('block-storage', '/volumes/(.+)')
    def _volume(self, request, key):
        return {'volume': self._found(self._volume_views(self.is_admin), key)}

    @route('network', '')
    def _neutron(self, request):
        link = '/v2.0'
        return {'versions': [self._version_document('network', 'v2.0', link)]}

    @route('network', '/v2.0/subnets')
    def _subnet_list(self, request):
        wanted = request.params['segment_id']
        found = [s for s in self.subnets if s['segment_id'] == wanted]
        return self._linked_page(request, 'subnets', found)

    @route('network', '/v2.0/ports')
    def _port_list(self, request):
        found = [
            port
            for port in self.ports
            for address in port['fixed_ips']
            if f'subnet_id={address["subnet_id"]}' in request.qs['fixed_ips']
        ]
        return self._linked_page(request, 'ports', found)

    @route('placement', '')
    def _placement(self, request):
        versions = {'min_version': '1.0', 'max_version': '1.39'}
        return {
            'versions': [
                self._version_document('placement', 'v1.0', **versions)
            ]
        }

    @route('placement', '/allocations/(.+)')
    def _holdings(self, request, consumer):
        self._enforce('placement:allocations:list')
        return {
            'allocations': {
                key: provider['allocations'][consumer]
                for key, provider in self.providers.items()
                if consumer in provider['allocations']
            },
            'project_id': ADMIN_PROJECT,
            'consumer_type': self.consumer_types.get(consumer, 'unknown'),
        }

    @route('placement', '/traits')
    def _trait_list(self, request):
        self._enforce('placement:traits:list')
        in_use = {t for p in self.providers.values() for t in p['traits']}
        return {'traits': sorted(in_use | self.unused_traits)}

    @route('placement', '/resource_classes')
    def _class_list(self, request):
        self._enforce('placement:resource_classes:list')
        names = {'VCPU', 'PCPU', 'MEMORY_MB', 'DISK_GB', 'VGPU'}
        names.update(*(p['resources'] for p in self.providers.values()))
        return {'resource_classes': [{'name': name} for name in sorted(names)]}

    def _mirrored(self, aggregate_uuids):
        """Nova adds one node of each service to Placement's aggregate."""
        first_nodes = {
            h['service']['host']: h['id']
            for h in reversed(self.hypervisors)
            if h['service']
        }
        return {
            first_nodes.get(host)
            for aggregate in self.aggregates
            if aggregate['uuid'] in aggregate_uuids
            for host in aggregate['hosts']
        } - self.not_mirrored

    def _select_providers(self, request):
        assert request.headers['OpenStack-API-Version'] == 'placement 1.36'
        self._enforce('placement:resource_providers:list')
        params = request.params
        aggregates = params.get('member_of', 'in:').removeprefix('in:')
        mirrored = self._mirrored(aggregates.split(','))
        return [
            provider
            for provider in self.providers.values()
            if params.get('uuid') in (None, provider['uuid'])
            and params.get('in_tree') in (None, provider['root_provider_uuid'])
            and params.get('required') in (None, *provider['traits'])
            and (
                not aggregates
                or provider['uuid'] in mirrored
                or set(aggregates.split(',')) & set(provider['aggregates'])
            )
        ]

    @route('placement', '/resource_providers')
    def _provider_list(self, request):
        keys = ('uuid', 'name', 'parent_provider_uuid', 'root_provider_uuid')
        return {
            'resource_providers': [
                {key: provider[key] for key in (*keys, 'generation')}
                for provider in self._select_providers(request)
            ]
        }

    @route('placement', '/allocation_candidates')
    def _candidates(self, request):
        assert request.params['resources'] == 'MEMORY_MB:1'
        providers = self._select_providers(request)
        with_room = [
            provider['uuid']
            for provider in providers
            if (memory := provider['resources'].get('MEMORY_MB'))
            and memory['used'] < _capacity(memory)
        ]
        roots = set(with_room[: self.max_candidates])
        return {
            'provider_summaries': {
                provider['uuid']: {
                    'traits': provider['traits'],
                    'resources': {
                        name: {
                            'capacity': _capacity(entry),
                            'used': entry['used'],
                        }
                        for name, entry in provider['resources'].items()
                    },
                }
                for provider in providers
                if provider['root_provider_uuid'] in roots
            }
        }

    @route(
        'placement',
        '/resource_providers/([^/]+)/'
        '(inventories|usages|traits|aggregates|allocations)',
    )
    def _provider_part(self, request, key, part):
        self._enforce(f'placement:resource_providers:{part}:list')
        provider = self._found(self.providers, key)
        resources = provider['resources'].items()
        if part == 'usages':
            return {part: {name: entry['used'] for name, entry in resources}}
        if part == 'inventories':
            return {
                part: {
                    name: {k: v for k, v in entry.items() if k != 'used'}
                    for name, entry in resources
                }
            }
        return {part: provider[part]}
