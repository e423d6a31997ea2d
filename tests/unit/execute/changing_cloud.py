"""A stand-in cloud that takes writes, and notes each unsafe thing it sees.

A migration goes one step further each time that its record is read.
"""

import collections
import datetime
import itertools
import json
import re
import shlex
import urllib.parse

from tests.unit.fake_cloud import URLS, FakeCloud, Refusal, stock

HOST = 'OS-EXT-SRV-ATTR:host'
TASK = 'OS-EXT-STS:task_state'
NOTICE = '2020-06-01T00:00Z'
REBOOTED = datetime.datetime(2021, 1, 1, tzinfo=datetime.timezone.utc)


class Killed(BaseException):
    """Stands for SIGKILL, as no code of a run catches it."""


def _now():
    return f'{datetime.datetime.now(datetime.timezone.utc):%Y-%m-%dT%H:%M:%SZ}'


class ChangingCloud(FakeCloud):
    def __init__(self, mocker, directory):
        super().__init__(mocker)
        self._log = directory / 'commands'
        self._log.touch()
        self._log_read = 0
        self._hosts, self._by_id = {}, {}
        self._moves = collections.defaultdict(list)
        self._reports = itertools.count()
        self._logins = 0
        self.dead_tokens = set()
        # The hosts that were handed to the command, in order.
        self.handed = []
        # The hosts that were disabled together, at each write.
        self.out_together = []
        self.writes = []
        self.faults = []
        self.most_moves = 0
        # Hosts that refuse guests, and those that stay down after a reboot.
        self.refusing = set()
        self.never_return = set()
        self.never_converge = set()
        self.forbidden = set()
        # Called with a write and a function that applies it.
        self.on_write = lambda write, apply: apply()

    @property
    def command(self):
        """Reboots a host."""
        return f'echo "$VIRTCHECK_HOST" >>{shlex.quote(str(self._log))}'

    # Filling it

    def host(self, name, vcpus=8, **fields):
        resources = {
            'VCPU': stock(vcpus),
            'MEMORY_MB': stock(16384),
            'DISK_GB': stock(100),
        }
        key = self.add_host(name, resources=resources, running_vms=0, **fields)
        self._hosts[name] = record = self.hypervisors[-1]
        record['service']['id'] = f'service-{name}'
        return key

    def guest(self, name, host, status='ACTIVE', vcpus=1, **fields):
        key = self.add_server(name, host, status, **fields)
        self._by_id[key] = server = self.servers[-1]
        server['flavor']['vcpus'] = vcpus
        server['OS-EXT-AZ:availability_zone'] = self._zone(host)
        self._claim(key, server, host)
        self._hosts[host]['running_vms'] += 1
        return key

    def delete(self, key):
        self._by_id[key].update(status='DELETED', updated=_now())
        self.free(key)
        for migration in self._moves.pop(key, ()):
            self.free(migration['uuid'])
            self.migrations.remove(migration)

    def disable(self, host, reason):
        self._hosts[host]['status'] = 'disabled'
        self._hosts[host]['service']['disabled_reason'] = reason

    def enable(self, host):
        self.disable(host, None)
        self._hosts[host]['status'] = 'enabled'

    def set_state(self, host, state):
        self._hosts[host]['state'] = state

    def migrate(self, key, target, kind, user='u'):
        server = self._by_id[key]
        source = server[HOST]
        migration = {
            'id': len(self.migrations) + 1,
            'uuid': self.new_id(),
            'instance_uuid': key,
            'migration_type': kind,
            'status': 'accepted',
            'user_id': user,
            'created_at': _now(),
            'updated_at': _now(),
            'source_compute': source,
            'source_node': f'{source}.test',
            'dest_compute': target,
            'dest_node': f'{target}.test',
            'was': server['status'],
        }
        self.migrations.append(migration)
        self._moves[key].append(migration)
        if target in self.refusing or not self._can_take(target, server):
            migration['status'] = 'error'
            return migration
        self.free(key)
        self._claim(migration['uuid'], server, source)
        self._claim(key, server, target)
        is_live = kind == 'live-migration'
        migration['status'] = 'running' if is_live else 'migrating'
        self._update(server, 'MIGRATING' if is_live else 'RESIZE', 'migrating')
        self.most_moves = max(self.most_moves, len(self.open_migrations))
        return migration

    def advance(self, migration):
        server = self._by_id[migration['instance_uuid']]
        step = migration['status']
        if server['id'] in self.never_converge:
            return
        if step in ('running', 'migrating'):
            self._hosts[server[HOST]]['running_vms'] -= 1
            server[HOST] = target = migration['dest_compute']
            self._hosts[target]['running_vms'] += 1
            server['OS-EXT-SRV-ATTR:hypervisor_hostname'] = f'{target}.test'
        if step == 'migrating':
            migration['status'] = 'finished'
            self._update(server, 'VERIFY_RESIZE')
        elif step in ('running', 'confirming'):
            migration['status'] = (
                'completed' if step == 'running' else 'confirmed'
            )
            self.free(migration['uuid'])
            self._update(server, migration['was'])

    def abort(self, migration):
        server = self._by_id[migration['instance_uuid']]
        migration['status'] = 'cancelled'
        self.free(server['id'])
        self.free(migration['uuid'])
        self._claim(server['id'], server, server[HOST])
        self._update(server, migration['was'])

    # Looking at it

    @property
    def open_migrations(self):
        ended = ('completed', 'confirmed', 'error', 'cancelled')
        return [m for m in self.migrations if m['status'] not in ended]

    @property
    def disabled(self):
        return {
            name: record['service']['disabled_reason']
            for name, record in self._hosts.items()
            if record['status'] == 'disabled'
        }

    def host_of(self, key):
        return self._by_id[key][HOST]

    def statuses(self):
        return {server['name']: server['status'] for server in self.servers}

    def take_commands(self):
        with self._log.open() as log:
            log.seek(self._log_read)
            lines = log.read()
        self._log_read += len(lines)
        for host in lines.split():
            record = self._hosts[host]
            self.handed.append(host)
            if self.providers[record['id']]['allocations']:
                self.faults.append(f'{host} was rebooted with a guest')
            if record['status'] != 'disabled':
                self.faults.append(f'{host} was rebooted in service')
            self.booted_at[host] = REBOOTED
            if host in self.never_return:
                record['state'] = 'down'

    # Answering

    def free(self, consumer):
        for record in self.providers.values():
            if held := record['allocations'].pop(consumer, None):
                for name, amount in held['resources'].items():
                    record['resources'][name]['used'] -= amount

    def _zone(self, host):
        zones = (
            a['metadata'].get('availability_zone')
            for a in self.aggregates
            if host in a['hosts']
        )
        return next(filter(None, zones), self.default_zone)

    def _claim(self, consumer, server, host):
        vcpus = server['flavor']['vcpus']
        provider = self._hosts[host]['id']
        self.allocate(consumer, provider, VCPU=vcpus, MEMORY_MB=512, DISK_GB=1)

    def _can_take(self, host, server):
        record = self._hosts[host]
        vcpu = self.providers[record['id']]['resources']['VCPU']
        return (record['status'], record['state']) == ('enabled', 'up') and (
            vcpu['used'] + server['flavor']['vcpus'] <= vcpu['total']
        )

    def _update(self, server, status, task=None):
        server.update({'status': status, TASK: task, 'updated': _now()})

    def _answer(self, request, context):
        self.take_commands()
        self.clock = datetime.datetime.now(datetime.timezone.utc)
        if request.headers.get('X-Auth-Token') in self.dead_tokens:
            raise Killed
        url, _, query = request.url.partition('?')
        path = url.removeprefix(URLS['compute'])
        params = dict(urllib.parse.parse_qsl(query))
        try:
            if request.method != 'GET' and path != url:
                return self._write(request, path, context)
            body = self._read(path, params) if path != url else None
        except Refusal as refusal:
            context.status_code = refusal.status
            return json.dumps({'error': {'message': refusal.message}})
        text = json.dumps(body) if body else super()._answer(request, context)
        if url.endswith('/auth/tokens'):
            self._logins += 1
            context.headers['X-Subject-Token'] = f'token-{self._logins}'
        return text

    def kill(self):
        self.dead_tokens.add(f'token-{self._logins}')
        raise Killed

    def _server_by_id(self, key):
        server = self._found(self._by_id, key)
        if server['status'] == 'DELETED':
            raise Refusal(404)
        return server

    def _read(self, path, params):
        if path == '/os-migrations':
            for migration in self.open_migrations:
                if params.get('instance_uuid') in (
                    None,
                    migration['instance_uuid'],
                ):
                    self.advance(migration)
            if key := params.get('instance_uuid'):
                return {'migrations': self._moves[key][::-1]}
        if path == '/os-services' and params.get('binary'):
            names = [params['host']] if 'host' in params else self._hosts
            found = (self._service(n) for n in names if n in self._hosts)
            return {'services': list(found)}
        return None

    def _service(self, name):
        record = self._hosts[name]
        return {
            **record['service'],
            'status': record['status'],
            'state': record['state'],
            'zone': self._zone(name),
            'updated_at': str(next(self._reports)),
        }

    def _write(self, request, path, context):
        body = request.json() if request.body else {}
        action = 'abort' if request.method == 'DELETE' else next(iter(body))
        if action in self.forbidden:
            rule = f'os_compute_api:{action}'
            raise Refusal(403, f"Policy doesn't allow {rule} to be performed.")
        key = re.match(r'/[^/]+/([^/]+)', path)[1]
        if action == 'status':
            apply = self._set_service(key.removeprefix('service-'), body)
        else:
            apply = self._act(
                self._server_by_id(key), action, body.get(action)
            )

        def apply_and_note():
            apply()
            self.writes.append((action, key))

        self.on_write((action, key, body), apply_and_note)
        context.status_code = 202
        return ''

    def _set_service(self, host, body):
        record = self._found(self._hosts, host)

        def apply():
            if body['status'] == 'disabled':
                self.disable(host, body['disabled_reason'])
                self.out_together.append(set(self.disabled))
                return
            if host not in self.booted_at or record['state'] != 'up':
                self.faults.append(f'{host} was enabled too early')
            self.enable(host)

        return apply

    def _act(self, server, action, arguments):
        last = next(reversed(self._moves[server['id']]), {})
        if action == 'abort':
            if last.get('status') != 'running':
                raise Refusal(409, 'Cannot abort')
            return lambda: self.abort(last)
        if action == 'confirmResize':
            if last.get('status') != 'finished':
                raise Refusal(409, 'Cannot confirm')
            if last['migration_type'] == 'resize':
                self.faults.append("a tenant's resize was confirmed")
            return lambda: last.update(status='confirming')
        is_live = {'os-migrateLive': True, 'migrate': False}[action]
        if 'force' in arguments or not arguments['host']:
            self.faults.append(f'a move was not as planned: {arguments}')
        if arguments['host'] not in self._hosts:
            raise Refusal(400, 'Compute host could not be found.')
        accepted = ('ACTIVE', 'PAUSED') if is_live else ('ACTIVE', 'SHUTOFF')
        if server[TASK] or server['status'] not in accepted:
            raise Refusal(409, f'Cannot migrate in {server["status"]}')
        if not is_live and server['status'] == 'ACTIVE':
            self.faults.append('a running guest was stopped')
        kind = 'live-migration' if is_live else 'migration'
        return lambda: self.migrate(server['id'], arguments['host'], kind)
