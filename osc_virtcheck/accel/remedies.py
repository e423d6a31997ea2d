"""Remedies in words, with the commands for the host's deployment tool."""

import shlex
from typing import Any

from osc_virtcheck.model.advice import Advice
from osc_virtcheck.model.base import known
from osc_virtcheck.model.deployment import (
    Deployment,
    Layout,
    Origin,
    Runner,
    Setting,
)
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.probe import Probe

HARD_REBOOT_DOWNTIME = (
    'is down until it has booted again, as after a power cut'
)
HOST_REBOOT = 'The host has to reboot, so its guests go down unless moved.'

# Layouts in which a tool writes nova.conf, and would undo an edit.
_WRITTEN_BY: dict[Layout | None, str] = {
    'devstack': 'local.conf',
    'openstack-ansible': "OpenStack-Ansible's variables",
    'kolla-docker': "Kolla-Ansible's config/nova/<host>/nova.conf",
    'kolla-podman': "Kolla-Ansible's config/nova/<host>/nova.conf",
    'tripleo': "TripleO's templates",
    'rhoso': "the data plane's Nova configuration",
}
# The snap's configure hook writes nova.conf anew, and chooses
# compute.virt-type by itself. It leaves this folder, which Nova reads last.
_SNAP_DROP_INS = '/var/snap/openstack-hypervisor/common/etc/nova/nova.conf.d'
# Kolla's services log to files, not to their containers' logs.
_KOLLA = ('kolla-docker', 'kolla-podman')
_KOLLA_LOGS = '/var/log/kolla'
# The nova-compute charm's option for each of Nova's. Its virt-type only
# chooses packages, and may not be changed on a deployed application.
_CHARM_OPTIONS = {
    'cpu_dedicated_set': 'cpu-dedicated-set',
    'cpu_mode': 'cpu-mode',
    'cpu_model': 'cpu-model',
    'cpu_model_extra_flags': 'cpu-model-extra-flags',
    'cpu_models': 'cpu-models',
    'cpu_shared_set': 'cpu-shared-set',
    'force_raw_images': 'force-raw-images',
    'images_type': 'libvirt-image-backend',
    'reserved_host_cpus': 'config-flags',
    'reserved_huge_pages': 'reserved-huge-pages',
    'vcpu_pin_set': 'vcpu-pin-set',
}


def in_order(*steps: str) -> str:
    """Number the steps in one text. A step may end in a command."""
    if len(steps) == 1:
        return steps[0]
    return ' '.join(f'({n}) {step}' for n, step in enumerate(steps, 1))


def option(setting: Setting[Any]) -> str:
    """Return an option's name as the operator wrote it."""
    return f'[{setting.section}] {setting.name}'


def set_option(probe: Probe, setting: Setting[Any], value: str) -> str:
    """Return ``Set [libvirt] virt_type = kvm in FILE``, as a sentence."""
    return edit(probe, setting, f"Set '{option(setting)} = {value}'")


def unset_option(probe: Probe, setting: Setting[Any]) -> str:
    # A node's values are merged into those of the whole cloud.
    how = ' (with null)' if _deployment(probe).layout == 'kubernetes' else ''
    change = f'Unset {option(setting)}{how}'
    if _is_set_by_snap(probe, setting):
        # A later file can override a line of nova.conf, but not remove it.
        return f'{change} in the settings of the snap, which writes it.'
    return edit(probe, setting, change)


def _is_set_by_snap(probe: Probe, setting: Setting[Any]) -> bool:
    """Whether the host is a snap, and the operator has not set the option."""
    origin = setting.origin or Origin()
    return _deployment(probe).layout == 'snap' and not (
        origin.variable or '/nova.conf.d/' in (origin.path or '')
    )


def edit(probe: Probe, setting: Setting[Any], change: str) -> str:
    """Complete a sentence with the place in which to change an option."""
    layout, origin = _deployment(probe).layout, setting.origin
    if origin and origin.variable:
        return (
            f"{change} through {origin.variable} in nova-compute's "
            'environment, which overrides its files.'
        )
    if layout == 'kubernetes':
        return _in_chart(change, _deployment(probe))
    if _is_set_by_snap(probe, setting):
        return (
            f'{change} in a new .conf file in {_SNAP_DROP_INS}. The snap '
            'overwrites nova.conf.'
        )
    if layout == 'charm' and setting.name in _CHARM_OPTIONS:
        return (
            f"{change} with 'juju config', in the nova-compute charm's "
            f'option {_CHARM_OPTIONS[setting.name]}. That changes every unit '
            'of the application.'
        )
    if layout == 'charm' and origin is None:
        return (
            f'{change} in a new .conf file in /etc/nova/nova.conf.d. The '
            'charm has no option for it.'
        )
    config = known(probe.config)
    place = (config and config.file_to_edit(origin)) or 'nova.conf'
    if origin and origin.line:
        place += f' (line {origin.line})'
    if tool := _WRITTEN_BY.get(layout):
        place += f', and in {tool} to make it last'
    elif layout == 'charm':
        place += '. Juju may write that file again'
    return f'{change} in {place}.'


def _in_chart(change: str, deployment: Deployment) -> str:
    pod = deployment.nova_runner or deployment.libvirt_runner
    node = pod.node if pod and pod.node else 'this node'
    helm = shlex.join(
        ['helm', 'upgrade', *_cluster_options(pod, 'kube-context')]
    )
    # The chart names its DaemonSets by a hash of the nodes that they avoid.
    return (
        f"{change} in the Nova chart's values, in the entry for {node} in "
        "conf.overrides.nova_compute.hosts, under that entry's conf.nova. "
        f"Apply them with '{helm} <release> <chart> --version <installed> "
        "--values <file>'. If the entry is new, that restarts nova-compute "
        'on all nodes that have no entry. Guests keep running.'
    )


def restart_after_edit(probe: Probe) -> tuple[str, ...]:
    """Return the restart, unless helm has replaced the pod already."""
    is_pod = _deployment(probe).layout == 'kubernetes'
    return () if is_pod else (restart_nova(probe),)


def restart_nova(probe: Probe) -> str:
    lead = 'Restart nova-compute, which leaves its guests running'
    return _with_command(lead, 'restart', _deployment(probe).nova_runner)


def nova_log(probe: Probe) -> str:
    if _deployment(probe).layout in _KOLLA:
        return f'Read {_KOLLA_LOGS}/nova/nova-compute.log.'
    runner = _deployment(probe).nova_runner
    return _with_command("Read nova-compute's log", 'logs', runner)


def restart_libvirt(probe: Probe) -> str:
    runner = _deployment(probe).libvirt_runner
    return _with_command('Restart libvirt', 'restart', runner)


def libvirt_log(probe: Probe) -> str:
    runner = _deployment(probe).libvirt_runner
    # Kolla can also use the host's own libvirt.
    is_in_container = runner is not None and 'nova_libvirt' in runner.name
    if _deployment(probe).layout in _KOLLA and is_in_container:
        return f'Read {_KOLLA_LOGS}/libvirt/libvirtd.log.'
    return _with_command("Read libvirt's log", 'logs', runner)


def load_module(name: str) -> str:
    return (
        f"Load the module with 'modprobe {name}', and name it in "
        '/etc/modules-load.d for later boots.'
    )


def hard_reboot(server_id: str) -> str:
    return f'openstack server reboot --hard --wait {shlex.quote(server_id)}'


def avoid_foreign_architecture(host: str | None, guest: str | None) -> str:
    """Return the fix for a guest of another architecture than its host."""
    return (
        f'Use an image for {host} or a host for {guest}, unless it is meant '
        'to be emulated.'
    )


def show_host(node: ComputeNode, advice: Advice, probe: Probe | None) -> str:
    """Return the command that probes a host and lists its next steps."""
    if probe and node.is_local:
        return 'openstack hypervisor accel show --probe local'
    words = shlex.join([argument(node), *_probe_options(advice, probe)])
    return f'openstack hypervisor accel show {words}'


def probe_server(server_id: str, advice: Advice, probe: Probe | None) -> str:
    words = shlex.join([server_id, *_probe_options(advice, probe)])
    return f'openstack server domain-type {words}'


def argument(node: ComputeNode) -> str:
    """Return a name for a node that cannot be taken for an option."""
    name = node.hypervisor_hostname
    return node.id if name.startswith('-') else name


def _probe_options(advice: Advice, probe: Probe | None) -> list[str]:
    """Repeat the options of this run, or else those of a saved probe."""
    if advice.probe:
        return [*advice.probe, *advice.cloud]
    words = ['--probe', probe.transport if probe else 'ssh']
    if probe and (pod := _deployment(probe).libvirt_runner):
        words += _cluster_options(pod, 'kube-context', 'kube-namespace')
    return [*words, *advice.cloud]


def _cluster_options(
    pod: Runner | None, context: str, namespace: str = 'namespace'
) -> list[str]:
    """Return the options that select a pod's cluster, under these names."""
    values = {context: pod.context, namespace: pod.namespace} if pod else {}
    return [f'--{name}={value}' for name, value in values.items() if value]


def _deployment(probe: Probe) -> Deployment:
    return known(probe.deployment) or Deployment()


def _with_command(lead: str, action: str, runner: Runner | None) -> str:
    if runner is None:
        return f'{lead}.'
    if runner.manager == 'systemd':
        words = {
            'restart': ['systemctl', 'restart'],
            'logs': ['journalctl', '-u'],
        }[action]
    elif runner.manager == 'kubernetes':
        # The DaemonSet replaces a deleted pod.
        verb = {'restart': ['delete', 'pod'], 'logs': ['logs']}[action]
        words = ['kubectl', *_cluster_options(runner, 'context'), *verb]
    else:
        words = [runner.manager, action]
    return f'{lead}: {shlex.join([*words, runner.name])}'
