"""What a project's quota allows, under either of Nova's quota drivers."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from osc_virtcheck.model import releases
from osc_virtcheck.model.base import known
from osc_virtcheck.model.flavors import UNIFIED_NAMES, Quota
from osc_virtcheck.model.scheduler_config import SchedulerConfig
from osc_virtcheck.model.servers import ServerFlavor
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.scheduler.request.request_spec import RequestSpec
from osc_virtcheck.scheduler.request.settings import Refused

NOT_READ = 'quota'


class QuotaLimit(NamedTuple):
    """The quota that runs out first."""

    servers: int
    quota: Quota
    # What one server, or one resize, takes of it.
    amount: int


def boot_limit(spec: RequestSpec, snapshot: Snapshot) -> QuotaLimit | None:
    """Return at most how many such servers the project may still boot."""
    flavor = spec.flavor
    amounts = {'instances': 1, 'cores': flavor.vcpus, 'ram': flavor.ram_mib}
    return _limit(spec, amounts, snapshot)


def resize_refusal(
    spec: RequestSpec, old: ServerFlavor, snapshot: Snapshot
) -> QuotaLimit | None:
    """Return the quota that is certain to refuse a resize to ``spec.flavor``.

    The database driver charges the growth, and if there is any, checks both
    cores and ram. Unified limits charge one more server of the new flavor.
    """
    growth = {
        'cores': max(0, spec.flavor.vcpus - old.vcpus),
        'ram': max(0, spec.flavor.ram_mib - old.ram_mib),
    }
    found = _limit(spec, growth if any(growth.values()) else {}, snapshot)
    return found if found and not found.servers else None


def not_checked(project_id: str, snapshot: Snapshot) -> Iterator[str]:
    """Yield what may refuse a request that the functions above allow."""
    quotas = _quotas(project_id, snapshot)
    if not quotas:
        yield NOT_READ
    elif _has_unified_limits(quotas, snapshot) is not False:
        yield 'unified limits'


def _quotas(project_id: str | None, snapshot: Snapshot) -> Sequence[Quota]:
    return known(snapshot.quotas.get(project_id or '')) or ()


def _has_unified_limits(
    quotas: Sequence[Quota], snapshot: Snapshot
) -> bool | None:
    config = snapshot.scheduler_config
    if config and config.has_unified_limits is not None:
        return config.has_unified_limits
    # Under unified limits, only a registered limit can be other than 0.
    is_database = any(
        each.is_registered is None or (each.limit and not each.is_registered)
        for each in quotas
    )
    return False if is_database else None


def _limit(
    spec: RequestSpec, database_amounts: Mapping[str, int], snapshot: Snapshot
) -> QuotaLimit | None:
    """Return the limit. If the driver is not known, return the higher one."""
    quotas = _quotas(spec.project_id, snapshot)
    if not quotas:
        return None
    is_unified = _has_unified_limits(quotas, snapshot)
    limits = []
    if not is_unified:
        limits.append(_first_to_run_out(quotas, database_amounts))
    if is_unified is not False:
        enforced = [each for each in quotas if _is_enforced(each, snapshot)]
        amounts = _unified_amounts(spec, snapshot)
        limits.append(_first_to_run_out(enforced, amounts))
    if None in limits:
        return None
    return max(filter(None, limits), key=lambda each: each.servers)


def _first_to_run_out(
    quotas: Sequence[Quota], amounts: Mapping[str, int]
) -> QuotaLimit | None:
    limits = []
    for each in quotas:
        if each.limit < 0 or each.name not in amounts:
            continue
        left, amount = each.limit - each.used, amounts[each.name]
        if left < 0:
            limits.append(QuotaLimit(0, each, amount))
        elif amount > 0:
            limits.append(QuotaLimit(left // amount, each, amount))
    return min(limits, key=lambda each: each.servers, default=None)


def _is_enforced(quota: Quota, snapshot: Snapshot) -> bool:
    """Whether a unified limit is enforced, as in Nova's should_enforce."""
    has_strategy = snapshot.nova_has(releases.UNIFIED_LIMITS_STRATEGY)
    if quota.limit or quota.is_registered or not has_strategy:
        return True
    config = snapshot.scheduler_config or SchedulerConfig()
    if not config.has_unified_limits:
        # The given files do not show the strategy.
        return False
    is_listed = (
        UNIFIED_NAMES[quota.name] in config.unified_limits_resource_list
    )
    return is_listed == (config.unified_limits_resource_strategy == 'require')


def _unified_amounts(spec: RequestSpec, snapshot: Snapshot) -> dict[str, int]:
    """Unified limits charge what the server would hold in Placement."""
    try:
        newest = snapshot.cloud.newest_compute_microversion
        totals = spec.to_request(newest).totals
    except Refused:
        return {}
    amounts = {'instances': 1, 'ram': totals.get('MEMORY_MB', 0)}
    # The cores that Nova shows as used may include PCPU, by the workaround
    # unified_limits_count_pcpu_as_vcpu. It does not for a request with PCPU.
    if 'PCPU' not in totals:
        amounts['cores'] = totals.get('VCPU', 0)
    return {name: amount for name, amount in amounts.items() if amount}
