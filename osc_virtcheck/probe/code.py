"""Adds to a probe what the script found of the host's kernel and QEMU."""

import datetime
from typing import Annotated

import msgspec

from osc_virtcheck.model.base import Fact, Failure, Unknown, known
from osc_virtcheck.model.libvirt import Domain, Libvirt
from osc_virtcheck.model.patching import BootTime, Kernels, Replaced
from osc_virtcheck.model.probe import Probe

_SECOND = datetime.timedelta(seconds=1)
_NO_PROCESS = Failure("a guest's QEMU process was not found; probe as root")


class _Guests(msgspec.Struct, tag='guests'):
    # By the UUID of each domain whose process was found.
    replaced: dict[str, Fact[Replaced | None]]


class Code(msgspec.Struct):
    """The form in which the script reports."""

    uptime_s: Fact[Annotated[float, msgspec.Meta(ge=0, le=1e10)]]
    kernels: Fact[Kernels]
    qemu_package: Fact[str | None]
    guests: Fact[_Guests]


def add_to(probe: Probe, code: Code, started_at: datetime.datetime) -> Probe:
    daemon, libvirt = probe.daemon, probe.libvirt
    if isinstance(daemon, Libvirt) and (listing := known(daemon.domains)):
        domains = tuple(_with_code(d, code.guests) for d in listing.items)
        libvirt = msgspec.structs.replace(
            daemon, domains=msgspec.structs.replace(listing, items=domains)
        )
    return msgspec.structs.replace(
        probe,
        libvirt=libvirt,
        boot_time=_boot_time(code.uptime_s, started_at),
        kernels=code.kernels,
        qemu_package=daemon
        if isinstance(daemon, Unknown)
        else code.qemu_package,
    )


def _with_code(domain: Domain, guests: Fact[_Guests]) -> Domain:
    if not domain.is_active:
        return domain
    if isinstance(guests, Unknown):
        return msgspec.structs.replace(domain, replaced_code=guests)
    replaced = guests.replaced.get(domain.uuid, _NO_PROCESS)
    return msgspec.structs.replace(domain, replaced_code=replaced)


def _boot_time(
    uptime_s: Fact[float], started_at: datetime.datetime
) -> Fact[BootTime]:
    """Go by this machine's clock. A host's can be wrong after a reboot."""
    if isinstance(uptime_s, Unknown):
        return uptime_s
    now = datetime.datetime.now(datetime.timezone.utc)
    earliest, latest = (
        (each - uptime_s * _SECOND).replace(microsecond=0)
        for each in (started_at, now + _SECOND)
    )
    return BootTime(earliest, latest, is_from_host=True)
