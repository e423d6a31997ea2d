"""Tell whether nova.conf changed after nova-compute started."""

from osc_virtcheck.model.base import Unknown, known
from osc_virtcheck.model.deployment import Process
from osc_virtcheck.model.probe import Probe

# The kernel gives its boot time in whole seconds.
_CLOCK_SLACK_S = 1.0
# These copy the files in after the process has begun, and then exec Nova.
_COPYING_LAYOUTS = ('kolla-docker', 'kolla-podman', 'rhoso', 'tripleo')


def is_stopped(probe: Probe) -> bool:
    deployment = known(probe.deployment)
    return deployment is not None and deployment.process is None


def is_absent(probe: Probe) -> bool:
    """Whether this is a machine on which Nova is not installed yet."""
    deployment = known(probe.deployment)
    return (
        probe.proof is None
        and deployment is not None
        and deployment.process is None
        and deployment.layout is None
        and isinstance(deployment.config, Unknown)
    )


def virt_type_on_disk(probe: Probe) -> str | None:
    config = known(probe.config)
    return known(config.virt_type.value) if config else None


def newer_files(probe: Probe) -> list[str]:
    """Return the files that were written after the service read them."""
    deployment, config = known(probe.deployment), known(probe.config)
    if not (deployment and config) or deployment.layout in _COPYING_LAYOUTS:
        return []
    process = deployment.process
    if not isinstance(process, Process):
        return []
    return [
        file.path
        for file in config.files
        if file.modified_at > process.started_at + _CLOCK_SLACK_S
    ]


def uncopied_files(probe: Probe) -> list[str]:
    """Return the host's files that differ from the container's copies."""
    config = known(probe.config)
    return [
        file.source_path
        for file in (config.files if config else ())
        if file.source_differs and file.source_path
    ]


def files_that_may_set_kvm(probe: Probe) -> list[str]:
    """Return the uncopied files, unless virt_type is qemu with them."""
    config = known(probe.config)
    if config and config.virt_type_in_sources == 'qemu':
        return []
    return uncopied_files(probe)


def files_are_current(probe: Probe) -> bool:
    """Whether nothing suggests that the service runs with other options."""
    config = known(probe.config)
    return bool(
        config and not config.environment_is_hidden and not newer_files(probe)
    )
