"""What rules a host out for a server, whatever room it has."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

from osc_virtcheck.accel.accelerator import Accelerator
from osc_virtcheck.scheduler.host_state import HostState

# None where the facts cannot tell. Such a host stays in.
Test = Callable[[HostState], bool | None]


class Slots(NamedTuple):
    """A limit on the servers of one host. Requests with one key share it."""

    key: str
    # How many more the host can take, if that is known.
    free: Callable[[HostState], int | None]


@dataclasses.dataclass(frozen=True)
class Filter:
    """Flavors that share one object share its answers, hence the caches."""

    # Nova's own name, or Placement, Conductor or Compute.
    name: str
    # What the columns Step and Limited By show.
    step: str
    passes: Test
    # Completes 'Out: 3 hosts ...'.
    fault: str
    remedy: str
    # False if the scheduler could still take a host that fails.
    is_certain: bool = True
    slots: Slots | None = None
    # Whether the host of the first server has to take all the others too.
    takes_one_host: bool = False
    # Sentences on why one host fails, and its remedy, in place of ``remedy``.
    detail: Callable[[HostState], str] | None = None
    # A clause that names the option with which a host that fails could pass.
    next_step: str | None = None


IN_SERVICE = (
    Filter(
        'ComputeFilter',
        'disabled',
        lambda state: state.node.is_enabled,
        'whose compute service is disabled',
        "Enable one with 'openstack compute service set --enable <host> "
        "nova-compute'.",
    ),
    Filter(
        'ComputeFilter',
        'down',
        lambda state: state.node.is_up,
        'whose compute service is down',
        'Start nova-compute there, or undo a forced down.',
    ),
    Filter(
        'Compute',
        'KVM broken',
        lambda state: state.verdict.accelerator is not Accelerator.BROKEN,
        'set up for a KVM that libvirt does not offer',
        "'openstack hypervisor accel show' says how to fix that.",
    ),
)


HAS_PROVIDER = Filter(
    'Placement',
    'no provider',
    lambda state: bool(state.tree.providers),
    'with no resource provider in Placement',
    "nova-compute creates it when it starts; see that service's log.",
)


@functools.cache
def has_been_read(classes: frozenset[str]) -> Filter:
    return Filter(
        'Placement',
        'not read',
        lambda state: state.tree.is_read(classes),
        'whose inventory could not be read',
        'Fix what the warning names, and ask again.',
        is_certain=False,
    )


def counted(
    name: str, step: str, slots: Slots, fault: str, remedy: str
) -> Filter:
    """Return a filter that passes a host while it has a free slot."""

    def passes(state: HostState) -> bool | None:
        free = slots.free(state)
        return None if free is None else free > 0

    return Filter(name, step, passes, fault, remedy, slots=slots)


def if_enabled(test: Filter) -> Filter:
    """For an optional filter, when the site's options are not known.

    A host that it would rule out stays in, and ``Not Checked`` names it.
    """
    return dataclasses.replace(
        test, step=test.name, passes=lambda state: test.passes(state) or None
    )


def not_known(name: str) -> Filter:
    return Filter(name, name, lambda state: None, '', '')
