"""What Nova's API and Placement refuse before they look at any host."""

import re
from collections.abc import Iterator

from osc_virtcheck import wording
from osc_virtcheck.model.base import known
from osc_virtcheck.model.flavors import Image
from osc_virtcheck.model.providers import Vocabulary
from osc_virtcheck.scheduler.request import pinning
from osc_virtcheck.scheduler.request.request import Request
from osc_virtcheck.scheduler.request.request_spec import RequestSpec
from osc_virtcheck.scheduler.request.settings import Refused, Settings, integer

_PAGE_SIZE = re.compile(
    r'any|large|small|\d+|[-+]?\d*\.?\d+([KMGTPEZYRQ]i?)?(b|bit|B)'
)


def check_image(spec: RequestSpec, image: Image) -> None:
    """Raise ``Refused`` if the image cannot be booted with the flavor."""
    flavor = spec.flavor
    if image.status != 'active':
        raise Refused(f'the image is {image.status}, not active')
    if flavor.ram_mib < image.min_ram_mib:
        raise Refused(
            f'the image needs {image.min_ram_mib:,} MiB of memory (min_ram), '
            f'and the flavor has {flavor.ram_mib:,}'
        )
    size_gib = -(-image.size_bytes // 2**30)
    needed, why = max((image.min_disk_gib, 'min_disk'), (size_gib, 'size'))
    # A root disk of 0 takes the size of the image.
    if not spec.from_volume and 0 < flavor.root_gib < needed:
        raise Refused(
            f'the image needs a root disk of {needed:,} GiB ({why}), and the '
            f'flavor has {flavor.root_gib:,}'
        )


def check_topology(settings: Settings) -> pinning.Pinning:
    """Return the CPU policies, or refuse CPU, NUMA or page settings."""
    policies = pinning.check(settings)
    _check_numa_nodes(settings)
    _check_pages(settings)
    return policies


def _check_numa_nodes(settings: Settings) -> None:
    key, flavor = 'hw:numa_nodes', settings.flavor
    ours, theirs = settings.pair(key)
    if ours and theirs:
        raise Refused(f'the flavor and the image cannot both set {key}')
    if not (text := ours or theirs):
        return
    nodes = integer(text)
    if nodes is None or nodes < 1:
        raise Refused(f"{key} is '{text}', and has to be 1 or more")
    is_laid_out = any(settings.pair('hw:numa_cpus.0'))
    if not is_laid_out and (flavor.vcpus % nodes or flavor.ram_mib % nodes):
        raise Refused(
            f'{flavor.vcpus} CPUs and {flavor.ram_mib:,} MiB do not divide '
            f'evenly into {key}={nodes}'
        )


def _check_pages(settings: Settings) -> None:
    key = 'hw:mem_page_size'
    ours, theirs = settings.pair(key)
    if theirs and ours not in ('any', 'large'):
        raise Refused(
            f'an image can set hw_mem_page_size only if {key} is any or large'
        )
    for size in (ours, theirs):
        if size and not _PAGE_SIZE.fullmatch(size):
            raise Refused(
                f"{key} is '{size}', and has to be small, large, any or a "
                'size such as 2MB'
            )
    if settings.flag('hw:locked_memory') and not ours:
        raise Refused(f'hw:locked_memory needs {key}')


def rejections(
    request: Request, vocabulary: Vocabulary | None
) -> Iterator[str]:
    """Yield each reason for which Placement would answer 400."""
    if not request.groups:
        yield 'it asks for no resources at all'
    for group in request.groups:
        if not group.resources:
            yield (
                f'trait{group.suffix}: stands without any resources'
                f'{group.suffix}: above 0, which a trait needs'
            )
        if both := sorted(group.required & group.forbidden):
            yield f'it both requires and forbids {wording.some(both)}'
    numbered = sum(bool(group.suffix) for group in request.groups)
    if numbered > 1 and not request.group_policy:
        yield (
            f'it has {numbered} numbered groups and no group_policy, which '
            'has to be none or isolate'
        )
    if vocabulary is None:
        return
    traits = request.root_required.union(
        *(group.required | group.forbidden for group in request.groups)
    )
    for name in sorted(traits - vocabulary.traits):
        yield f'the trait {name} does not exist'
    if classes := known(vocabulary.resource_classes):
        for name in sorted(request.totals.keys() - classes):
            yield f'the resource class {name} does not exist'
