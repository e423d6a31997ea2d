"""The ``Filter`` record, and the filters that apply to every request."""

import dataclasses
import functools
import shlex
from collections.abc import Callable, Collection
from typing import NamedTuple

from osc_virtcheck.accel.accelerator import Accelerator
from osc_virtcheck.scheduler.host_state import HostState

# None if the facts cannot tell. The host stays, and the step is Not Checked.
Test = Callable[[HostState], bool | None]


class Slots(NamedTuple):
    """A limit on the servers of one host. Equal keys are the same limit."""

    key: str
    # How many more the host can take, if that is known.
    free: Callable[[HostState], int | None]
    # What the column Limited By shows, if not the filter's step.
    name: str | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Filter:
    """One test of a host.

    Results are cached by filter object. A function that builds the same filter
    for many flavors is therefore faster with ``functools.cache``.
    """

    # Nova's name for the filter, or Placement, Conductor or Compute.
    name: str
    # The value of the columns Step and Limited By. Scripts rely on it.
    step: str
    passes: Test
    # Completes 'Excluded: 3 hosts ...'. Empty if no host can fail.
    fault: str = ''
    # What to do if no host is left, in whole sentences.
    remedy: str = ''
    # False if the scheduler could still take a host that fails.
    is_certain: bool = True
    slots: Slots | None = None
    # Whether all servers of a request have to go to the same host.
    takes_one_host: bool = False
    # Replaces ``remedy`` with advice for one host that failed.
    host_remedy: Callable[[HostState], str] | None = None
    # A clause that names the option with which a host that fails could pass.
    next_step: str | None = None
    # Replaces '3 hosts' and ``fault``.
    excluded: str | None = None
    # For a blocker, in place of ``fault``. The names of the hosts follow it.
    cause: str | None = None
    # Of a server group: the service hosts of its members. All other hosts
    # get the same answer.
    member_hosts: Collection[str] | None = None


IN_SERVICE = (
    Filter(
        'ComputeFilter',
        'disabled',
        lambda state: state.node.is_enabled,
        'whose compute service is disabled',
        cause='the compute service is disabled on',
        host_remedy=lambda state: (
            "To enable one, run 'openstack compute service set --enable "
            f"{shlex.quote(state.node.service_host)} nova-compute'."
        ),
    ),
    Filter(
        'ComputeFilter',
        'down',
        lambda state: state.node.is_up,
        'whose compute service is down',
        'Start nova-compute there, or undo a forced down.',
        cause='the compute service is down on',
    ),
    Filter(
        'Compute',
        'KVM broken',
        lambda state: state.verdict.accelerator is not Accelerator.BROKEN,
        'on which KVM is broken',
        cause='KVM is broken on',
        host_remedy=lambda state: (
            f"To see why, run '{state.verdict.show_command}'."
        ),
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
    name: str,
    step: str,
    slots: Slots,
    fault: str,
    remedy: str,
    *,
    is_certain: bool = True,
) -> Filter:
    """Return a filter that passes a host while it has a free slot."""

    def passes(state: HostState) -> bool | None:
        free = slots.free(state)
        return None if free is None else free > 0

    return Filter(name, step, passes, fault, remedy, is_certain, slots)


def if_enabled(test: Filter) -> Filter:
    """Adapt a filter that the site may not have enabled.

    A host that fails stays in, and ``Not Checked`` names the filter.
    """
    return dataclasses.replace(
        test, step=test.name, passes=lambda state: test.passes(state) or None
    )


def undecided(name: str) -> Filter:
    """Return a filter that only puts its name in ``Not Checked``."""
    return Filter(name, name, lambda state: None)
