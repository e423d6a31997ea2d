"""Rows of Nova's API and cell databases."""

import json
from typing import NamedTuple

from fleet.catalog import Flavor
from fleet.rows import Row, Rows, Templates


class Node(NamedTuple):
    """What names a compute node, and a server's place on it."""

    id: int
    uuid: str
    host: str
    hypervisor_hostname: str
    zone: str


class Nova:
    def __init__(self, rows: Rows, templates: Templates) -> None:
        self._rows = rows
        self._templates = templates
        # Each server carries a serialised copy of its flavor.
        self._embedded_flavors: dict[str, Row] = {}

    def add_flavor(self, flavor: Flavor, uuid: str) -> None:
        fields: Row = {
            'name': flavor.name,
            'flavorid': uuid,
            'vcpus': flavor.vcpus,
            'memory_mb': flavor.memory_mib,
            'root_gb': flavor.disk_gib,
        }
        flavor_id = self._rows.add(
            'nova_api.flavors',
            ephemeral_gb=0,
            swap=0,
            rxtx_factor=1,
            disabled=0,
            is_public=1,
            **fields,
        )
        for key, value in flavor.extra_specs.items():
            self._rows.add(
                'nova_api.flavor_extra_specs',
                flavor_id=flavor_id,
                key=key,
                value=value,
            )
        embedded = json.loads(self._templates.instance_extra['flavor'])
        embedded['cur']['nova_object.data'].update(
            fields, id=flavor_id, extra_specs=flavor.extra_specs
        )
        self._embedded_flavors[flavor.name] = embedded

    def add_aggregate(self, name: str, uuid: str) -> int:
        return self._rows.add('nova_api.aggregates', name=name, uuid=uuid)

    def set_zone(self, aggregate_id: int, zone: str) -> None:
        self._rows.add(
            'nova_api.aggregate_metadata',
            aggregate_id=aggregate_id,
            key='availability_zone',
            value=zone,
        )

    def join_aggregate(self, host: str, aggregate_id: int) -> None:
        self._rows.add(
            'nova_api.aggregate_hosts', aggregate_id=aggregate_id, host=host
        )

    def add_service(self, host: str, uuid: str, **columns: object) -> int:
        return self._rows.add(
            'nova_cell1.services',
            self._templates.service,
            host=host,
            uuid=uuid,
            **columns,
        )

    def map_host(self, host: str) -> None:
        self._rows.add(
            'nova_api.host_mappings', self._templates.host_mapping, host=host
        )

    def next_node_id(self) -> int:
        return self._rows.next_id('nova_cell1.compute_nodes')

    def add_node(self, node: Node, **columns: object) -> None:
        self._rows.add(
            'nova_cell1.compute_nodes',
            self._templates.compute_node,
            id=node.id,
            uuid=node.uuid,
            host=node.host,
            hypervisor_hostname=node.hypervisor_hostname,
            **columns,
        )

    def add_group(
        self, name: str, uuid: str, policy: str, members: list[str]
    ) -> Row:
        """Add a server group; return it as a request spec holds it."""
        fields: Row = {
            'name': name,
            'uuid': uuid,
            'user_id': self._templates.instance['user_id'],
            'project_id': self._templates.instance['project_id'],
        }
        group_id = self._rows.add('nova_api.instance_groups', **fields)
        self._rows.add(
            'nova_api.instance_group_policy', group_id=group_id, policy=policy
        )
        for member in members:
            self._rows.add(
                'nova_api.instance_group_member',
                group_id=group_id,
                instance_uuid=member,
            )
        # Nova reads the rest by the UUID whenever it loads the request spec.
        return {
            'nova_object.name': 'InstanceGroup',
            'nova_object.namespace': 'nova',
            'nova_object.version': '1.11',
            'nova_object.data': {**fields, 'id': group_id, 'policy': policy},
        }

    def add_server(
        self,
        name: str,
        uuid: str,
        flavor: Flavor,
        node: Node,
        group: Row | None,
    ) -> None:
        self._add_instance(name, uuid, flavor, node)
        self._rows.add(
            'nova_api.instance_mappings',
            self._templates.instance_mapping,
            instance_uuid=uuid,
        )
        self._add_request_spec(uuid, flavor, node.zone, group)

    def _add_instance(
        self, name: str, uuid: str, flavor: Flavor, node: Node
    ) -> None:
        self._rows.add(
            'nova_cell1.instances',
            self._templates.instance,
            uuid=uuid,
            display_name=name,
            hostname=name,
            host=node.host,
            launched_on=node.host,
            node=node.hypervisor_hostname,
            compute_id=node.id,
            availability_zone=node.zone,
            vcpus=flavor.vcpus,
            memory_mb=flavor.memory_mib,
            root_gb=flavor.disk_gib,
        )
        self._rows.add(
            'nova_cell1.instance_extra',
            self._templates.instance_extra,
            instance_uuid=uuid,
            flavor=json.dumps(self._embedded_flavors[flavor.name]),
            vcpu_model=None,
        )
        self._rows.add(
            'nova_cell1.instance_info_caches',
            self._templates.info_cache,
            instance_uuid=uuid,
        )

    def _add_request_spec(
        self, uuid: str, flavor: Flavor, zone: str, group: Row | None
    ) -> None:
        spec = json.loads(self._templates.request_spec['spec'])
        spec['nova_object.data'].update(
            instance_uuid=uuid,
            availability_zone=zone,
            force_hosts=None,
            flavor=self._embedded_flavors[flavor.name]['cur'],
        )
        if group:
            hints = {'group': [group['nova_object.data']['uuid']]}
            spec['nova_object.data'].update(
                instance_group=group, scheduler_hints=hints
            )
        self._rows.add(
            'nova_api.request_specs',
            self._templates.request_spec,
            instance_uuid=uuid,
            spec=json.dumps(spec),
        )
