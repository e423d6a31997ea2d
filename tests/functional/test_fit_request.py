"""The request for a flavor and an image, against Nova's own code."""

import random

import pytest

from osc_virtcheck.model.servers import BootImage, ServerFlavor
from osc_virtcheck.scheduler.request import admission, request, settings
from tests.functional import flavors

pytestmark = [pytest.mark.lab, pytest.mark.read_only]


def generated(count):
    rng = random.Random(4)
    for index in range(count):
        specs = flavors.some_of(
            rng,
            (flavors.CPU_SPECS, 0.5),
            (flavors.OTHER_SPECS, 0.9),
            (flavors.OTHER_SPECS, 0.5),
            (flavors.MALFORMED_SPECS, 0.25),
        )
        case = flavors.case(
            f'flavor-{index}',
            rng.choice((1, 3, 4, 4, 8)),
            rng.choice((511, 4096, 4096)),
            rng.choice((0, 20)),
            specs,
            ephemeral_gb=rng.choice((0, 7)),
            swap=rng.choice((0, 1, 1024, 1025)),
        )
        yield case | {
            'image': flavors.some_of(
                rng, *[(flavors.IMAGE_PROPERTIES, 0.4)] * 2
            ),
            'from_volume': rng.random() < 0.3,
        }


def our_query(case, newest):
    fields = case['flavor']
    flavor = ServerFlavor(
        name=fields['name'],
        vcpus=fields['vcpus'],
        ram_mib=fields['memory_mb'],
        root_gib=fields['root_gb'],
        ephemeral_gib=fields['ephemeral_gb'],
        swap_mib=fields['swap'],
        extra_specs=fields['extra_specs'],
    )
    image = BootImage('glance', case['image'])
    try:
        ours = request.translate(
            flavor, image, from_volume=case['from_volume'], newest=newest
        )
        admission.check_topology(
            settings.Settings(flavor, image).read_by(newest)
        )
    except settings.Refused:
        return None
    return query(ours)


def query(ours):
    """Return the parameters of ``GET /allocation_candidates``."""
    resources = {}
    params = {
        'group_policy': ours.group_policy,
        'root_required': trait_list(ours.root_required, ours.root_forbidden),
    }
    for group in ours.groups:
        traits = trait_list(group.required, group.forbidden)
        params[f'required{group.suffix}'] = traits
        resources[f'resources{group.suffix}'] = ','.join(
            sorted(f'{name}:{amount}' for name, amount in group.resources)
        )
    return resources | {key: text for key, text in params.items() if text}


def trait_list(required, forbidden):
    return ','.join([*sorted(required), *(f'!{t}' for t in sorted(forbidden))])


def test_the_request_is_the_one_that_nova_builds(lab, admin):
    classes = lab.sql('select name from placement.resource_classes')
    cases = [
        *generated(4000),
        *(
            flavors.case(name, 1, 1, 1, {f'resources:{name}': '1'})
            for [name] in classes
        ),
    ]
    newest = admin.compute.get_endpoint_data().max_microversion

    expected = flavors.nova_queries(cases)

    wrong = [
        (case, ours, theirs)
        for case, theirs in zip(cases, expected, strict=True)
        if (ours := our_query(case, newest)) != theirs
    ]
    assert wrong[:3] == []
    assert 500 < expected.count(None) < 2000
