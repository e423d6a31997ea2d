"""The wording of a change, with the commands for the host's own layout."""

import shlex
from typing import Any

from osc_virtcheck.facts.base import known
from osc_virtcheck.facts.deployment import Deployment, Layout, Runner, Setting
from osc_virtcheck.facts.hosts import Host
from osc_virtcheck.facts.probe import Probe

HARD_REBOOT_DOWNTIME = (
    'is down until it has booted again, as after a power cut'
)
HOST_REBOOT = 'The host has to reboot, so its guests go down unless moved.'

# Layouts in which a tool writes nova.conf, and would undo an edit.
_WRITTEN_BY: dict[Layout | None, str] = {
    'devstack': 'local.conf',
    'openstack-ansible': "OpenStack-Ansible's variables",
    'kolla-docker': "Kolla-Ansible's settings",
    'kolla-podman': "Kolla-Ansible's settings",
    'tripleo': "TripleO's templates",
    'rhoso': "the data plane's Nova configuration",
    'snap': "the snap's settings",
}


def in_order(*steps: str) -> str:
    """Join steps into one text. A step may end in a command, not a stop."""
    if len(steps) == 1:
        return steps[0]
    return ' '.join(f'({n}) {step}' for n, step in enumerate(steps, 1))


def option(setting: Setting[Any]) -> str:
    """Return an option's name as the operator wrote it."""
    return f'[{setting.section}] {setting.name}'


def set_option(probe: Probe, setting: Setting[Any], value: str) -> str:
    """Return ``Set [libvirt] virt_type = kvm in FILE``, as a sentence."""
    if _deployment(probe).layout == 'snap' and setting.name == 'virt_type':
        return f'Run: snap set openstack-hypervisor compute.virt-type={value}'
    return edit(probe, setting, f"Set '{option(setting)} = {value}'")


def unset_option(probe: Probe, setting: Setting[Any]) -> str:
    return edit(probe, setting, f'Unset {option(setting)}')


def edit(probe: Probe, setting: Setting[Any], change: str) -> str:
    """Complete a sentence with the place in which to change an option."""
    layout, origin = _deployment(probe).layout, setting.origin
    if origin and origin.variable:
        return (
            f"{change} through {origin.variable} in nova-compute's "
            'environment, which overrides its files.'
        )
    if layout == 'kubernetes':
        return f"{change} under conf.nova in the Nova chart's values."
    config = known(probe.config)
    place = (config and config.file_to_edit(origin)) or 'nova.conf'
    if origin and origin.line:
        place += f' (line {origin.line})'
    if tool := _WRITTEN_BY.get(layout):
        place += f', and in {tool} to make it last'
    return f'{change} in {place}.'


def restart_nova(probe: Probe) -> str:
    lead = 'Restart nova-compute, which leaves its guests running'
    return _with_command(lead, 'restart', _deployment(probe).nova_runner)


def restart_libvirt(probe: Probe) -> str:
    runner = _deployment(probe).libvirt_runner
    return _with_command('Restart libvirt', 'restart', runner)


def libvirt_log(probe: Probe) -> str:
    runner = _deployment(probe).libvirt_runner
    return _with_command("Read libvirt's log", 'logs', runner)


def load_module(name: str) -> str:
    return (
        f"Load it with 'modprobe {name}', and name it in /etc/modules-load.d "
        'for later boots.'
    )


def hard_reboot(server_id: str) -> str:
    return f'openstack server reboot --hard --wait {shlex.quote(server_id)}'


def go_native(host: str | None, guest: str | None) -> str:
    """Return the cure for a guest of another architecture than its host."""
    return (
        f'Unless emulation is meant, use an image for {host} or a host for '
        f'{guest}.'
    )


def show_host(host: Host, probe: Probe | None = None) -> str:
    """Return the command that probes a host and lists its next steps."""
    if probe and host.is_local:
        return 'openstack hypervisor accel show --probe local'
    name = host.hypervisor_hostname
    name = host.id if name.startswith('-') else name
    return (
        f'openstack hypervisor accel show {shlex.quote(name)} '
        f'--probe {probe.transport if probe else "ssh"}'
    )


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
        words = ['kubectl', '-n', runner.namespace or 'openstack', *verb]
    else:
        words = [runner.manager, action]
    return f'{lead}: {shlex.join([*words, runner.name])}'
