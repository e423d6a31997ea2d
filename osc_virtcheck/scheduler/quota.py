"""How many more servers of a flavor a project's quota allows."""

from collections.abc import Iterable
from typing import NamedTuple

from osc_virtcheck.model.flavors import Quota
from osc_virtcheck.model.servers import ServerFlavor


class QuotaLimit(NamedTuple):
    """The quota that runs out first."""

    servers: int
    quota: Quota
    # What one server takes of it.
    amount: int


def limit(flavor: ServerFlavor, quotas: Iterable[Quota]) -> QuotaLimit | None:
    amounts = {'instances': 1, 'cores': flavor.vcpus, 'ram': flavor.ram_mib}
    limits = (
        QuotaLimit(max(0, each.limit - each.used) // amount, each, amount)
        for each in quotas
        if each.limit >= 0 and (amount := amounts.get(each.name, 0)) > 0
    )
    return min(limits, key=lambda each: each.servers, default=None)
