"""Chooses a host node for each NUMA node of a guest, as Nova's claim does.

Nova takes the first assignment that fits, so the order of the search decides
what is left for the next server.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence

from osc_virtcheck.scheduler.numa import cell_fit
from osc_virtcheck.scheduler.numa.cell_fit import Miss, Ratios
from osc_virtcheck.scheduler.numa.guest_numa import Topology
from osc_virtcheck.scheduler.numa.host_numa import Cell
from osc_virtcheck.scheduler.numa.undecided import Undecided

# Enough for 8 nodes on 8, or for 4 on 16.
_MAX_ASSIGNMENTS = 50_000


def sort_cells(
    cells: Sequence[Cell],
    guest: Topology,
    *,
    packs: bool,
    device_rank: Mapping[int | None, int],
) -> Sequence[Cell]:
    """Sort the host's nodes by PCI devices, then CPUs, then memory."""
    if len(cells) <= len(guest.cells):
        return cells
    sign = 1 if packs else -1

    def rank(cell: Cell) -> tuple[int, int, int]:
        is_pinned = guest.policies.is_pinned
        return (
            device_rank.get(cell.id, 0),
            sign * (cell.free_pcpus if is_pinned else -cell.used_vcpus),
            sign * (cell.memory_mib - cell.used_mib),
        )

    return sorted(cells, key=rank)


class Search:
    """The search for one server.

    This copies two quirks of Nova, because they change the result:

    - The first page size found for ``large`` or ``any`` stays, even if that
      host node then lacks CPUs.
    - Results are cached by node ID, but a guest node takes the ID of the host
      node that it last fitted. So it can get another guest node's result.
    """

    def __init__(self, guest: Topology, ratios: Ratios) -> None:
        self._guest = guest
        self._ratios = ratios
        self._ids = list(range(len(guest.cells)))
        self._sizes = [guest.page_size] * len(guest.cells)
        self._verdicts: dict[tuple[int, int], bool] = {}
        # By guest node: the host node whose CPUs it was last pinned to.
        self._pinned_on: dict[int, int] = {}
        # By host node.
        self.misses: dict[int, Miss] = {}

    def assignments(self, cells: Sequence[Cell]) -> Iterator[Sequence[Cell]]:
        """Yield the host nodes of each assignment that Nova would accept."""
        orders = itertools.permutations(cells, len(self._ids))
        for hosts in itertools.islice(orders, _MAX_ASSIGNMENTS):
            if all(itertools.starmap(self._accepts, enumerate(hosts))):
                yield hosts
        if next(orders, None):
            raise Undecided(
                "there are too many ways to place the guest's NUMA nodes"
            )

    def claim(self, hosts: Sequence[Cell]) -> list[Cell]:
        """Return these host nodes as they are with the guest on them."""
        claimed = []
        for index, host in enumerate(hosts):
            after = self._place(index, host)
            has_wrong_pins = (
                self._guest.cells[index].pinned_cpus
                and self._pinned_on.get(index) != host.id
            )
            has_no_size = isinstance(self._sizes[index], str)
            if isinstance(after, Miss) or has_wrong_pins or has_no_size:
                raise Undecided(
                    f'Nova would accept NUMA node {host.id} without a test '
                    'of its own, and the server may then fail to start'
                )
            claimed.append(after)
        return claimed

    def _accepts(self, index: int, host: Cell) -> bool:
        key = host.id, self._ids[index]
        if key not in self._verdicts:
            self._verdicts[key] = self._fits(index, host)
        if self._verdicts[key]:
            self._ids[index] = host.id
        return self._verdicts[key]

    def _fits(self, index: int, host: Cell) -> bool:
        guest, asked = self._guest.cells[index], self._sizes[index]
        if isinstance(asked, str):
            size = cell_fit.page_size(host, guest, asked)
            self._sizes[index] = asked if isinstance(size, Miss) else size
        after = self._place(index, host)
        if not isinstance(after, Miss):
            self._pinned_on[index] = host.id
            return True
        nearest = self.misses.get(host.id, after)
        self.misses[host.id] = max(nearest, after, key=lambda m: m.nearness)
        # Nova pins a mixed guest before it tests the allocation ratios.
        if self._guest.policies.policy == 'mixed' and not isinstance(
            self._place(index, host, cell_fit.NO_LIMITS), Miss
        ):
            self._pinned_on[index] = self._ids[index] = host.id
        return False

    def _place(
        self, index: int, host: Cell, ratios: Ratios | None = None
    ) -> Cell | Miss:
        policies = self._guest.policies
        if index:
            # The emulator thread goes with the first node.
            policies = dataclasses.replace(policies, isolates_emulator=False)
        return cell_fit.place(
            host,
            self._guest.cells[index],
            self._sizes[index],
            policies,
            ratios or self._ratios,
        )
