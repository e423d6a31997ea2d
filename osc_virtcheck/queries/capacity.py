"""What do these hosts have to give?"""

import difflib
from collections.abc import Iterable, Sequence

from osc_virtcheck.capacity.capacity import Stock
from osc_virtcheck.model import inventories, pools, selection
from osc_virtcheck.model.base import CannotAnswer, Failure, Gap, Unknown, known
from osc_virtcheck.model.inventories import DiskPool
from osc_virtcheck.model.nodes import Aggregate, Host
from osc_virtcheck.model.pools import PoolOptions
from osc_virtcheck.model.providers import Detail, Provider
from osc_virtcheck.model.source import Source
from osc_virtcheck.queries import accelerators


def stock(
    source: Source, hosts: Sequence[Host], options: PoolOptions, detail: Detail
) -> Stock:
    disk_pools, involved = declared_pools(source, hosts, options)
    trees = source.trees(involved, detail)
    lenders, aggregates = source.sharing_providers(), source.aggregates()
    sharing = known(lenders) or ()
    for lender in sharing:
        source.noted(lender.provider.usages, lender.provider.name)
    found = inventories.of_hosts(involved, trees, sharing, disk_pools)

    counted = [
        host for host in hosts if not isinstance(trees[host.id], Unknown)
    ]
    return Stock(
        {host.id: found[host.id] for host in hosts},
        {v.host.id: v for v in accelerators.of_hosts(source, counted)},
        suspected_host_ids=pools.suspected(
            (found[host.id] for host in counted),
            known(aggregates) or (),
        ),
        may_lack_pools=isinstance(aggregates, Failure)
        or (isinstance(lenders, Failure) and bool(counted)),
    )


def require_classes(source: Source, names: Iterable[str]) -> None:
    """Raise ``CannotAnswer`` if Placement has no such resource class."""
    vocabulary = source.reader.vocabulary()
    classes = (
        vocabulary
        if isinstance(vocabulary, Unknown)
        else vocabulary.resource_classes
    )
    if isinstance(classes, Unknown):
        source.gaps.append(Gap('Class names', classes.reason))
        return
    for name in names:
        if name not in classes:
            close = difflib.get_close_matches(name, sorted(classes), n=1)
            advice = f'; did you mean {close[0]}?' if close else ''
            raise CannotAnswer(f"No resource class is named '{name}'{advice}")


def pool_aggregates(source: Source, options: PoolOptions) -> list[Aggregate]:
    """Return the aggregates that are disk pools, by option or by property."""
    if options.none or options.all_hosts:
        return []
    declared = pools.marked(known(source.aggregates()) or ())
    if options.aggregates:
        declared += source.named_aggregates(options.aggregates)
    pools.check_apart(declared)
    return list({aggregate.id: aggregate for aggregate in declared}.values())


def declared_pools(
    source: Source, hosts: Sequence[Host], options: PoolOptions
) -> tuple[list[DiskPool], tuple[Host, ...]]:
    """Return the pools of these hosts, and the hosts with their pool mates."""
    if options.all_hosts:
        everyone = selection.sorted_hosts([*source.hosts(), *hosts])
        return [pools.of_all(everyone, source.unreadable_hosts)], everyone

    service_hosts = {host.service_host for host in hosts}
    touched = [
        aggregate
        for aggregate in pool_aggregates(source, options)
        if aggregate.service_hosts & service_hosts
    ]
    mates = {name for aggregate in touched for name in aggregate.service_hosts}
    others = source.hosts() if mates - service_hosts else ()
    involved = selection.sorted_hosts(
        [*(host for host in others if host.service_host in mates), *hosts]
    )
    found = [
        pools.of_aggregate(aggregate, involved, source.unreadable_hosts)
        for aggregate in touched
    ]
    return found, involved


def orphan_providers(
    source: Source, every_host: Sequence[Host]
) -> list[Provider]:
    """Return the root providers that are neither a hypervisor nor a pool."""
    sharing = known(source.sharing_providers()) or ()
    claimed = {host.id for host in every_host}
    claimed.update(lender.provider.root_uuid for lender in sharing)
    roots = known(source.root_providers()) or ()
    return sorted(
        (provider for provider in roots if provider.uuid not in claimed),
        key=lambda provider: selection.natural(provider.name),
    )
