"""Run hosts through filters, and record which step excluded each one."""

import dataclasses
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence

from osc_virtcheck.scheduler.allocation_candidates import Packer, Part
from osc_virtcheck.scheduler.filters.filters import Filter, Test
from osc_virtcheck.scheduler.host_state import HostState


@dataclasses.dataclass(frozen=True)
class Step:
    """A test that some hosts failed."""

    # A packer stands for all parts of the request together.
    test: Filter | Part | Packer
    out: Sequence[HostState]
    left: int
    # How many servers fitted before the step, once that is known.
    fits_before: int | None = None

    @property
    def filter_name(self) -> str:
        return self.test.name if isinstance(self.test, Filter) else 'Placement'

    @property
    def name(self) -> str:
        test = self.test
        if isinstance(test, Packer):
            return 'providers together'
        return test.step if isinstance(test, Filter) else test.name


class Filtered:
    """The hosts that are left. ``cached`` returns the test of a filter."""

    def __init__(
        self,
        states: Sequence[HostState],
        cached: Callable[[Filter], Test] = lambda test: test.passes,
    ) -> None:
        self.left = states
        self.steps: list[Step] = []
        # By step, the hosts that stayed because the facts cannot tell.
        self.undecided: dict[str, set[HostState]] = {}
        self._cached = cached

    @property
    def is_certain(self) -> bool:
        """False if the scheduler could take a host that was dropped."""
        return all(
            s.test.is_certain for s in self.steps if isinstance(s.test, Filter)
        )

    def apply(
        self,
        filters: Iterable[Filter],
        fits_before: Callable[[], int] | None = None,
    ) -> 'Filtered':
        for test in filters:
            results = list(map(self._cached(test), self.left))
            if None in results:
                pairs = zip(self.left, results, strict=True)
                self.undecided.setdefault(test.step, set()).update(
                    s for s, r in pairs if r is None
                )
            self.narrow(test, results, fits_before)
        return self

    def narrow(
        self,
        test: Filter | Part | Packer,
        results: Sequence[int | None],
        fits_before: Callable[[], int] | None = None,
    ) -> None:
        """Drop the hosts whose result is false or 0."""
        if 0 not in results:
            return
        fails = [result == 0 for result in results]
        out = list(itertools.compress(self.left, fails))
        stays = map(operator.not_, fails)
        self.left = list(itertools.compress(self.left, stays))
        fits = fits_before() if fits_before else None
        self.steps.append(Step(test, out, len(self.left), fits))
