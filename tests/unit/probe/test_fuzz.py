"""No input makes a parser raise, or return what a facts file cannot hold."""

import contextlib
import os

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from osc_virtcheck.model.base import Fact
from osc_virtcheck.model.deployment import NovaConfig
from osc_virtcheck.model.machine import Processor, Validation
from osc_virtcheck.probe import libvirt_xml
from osc_virtcheck.probe.script import ini, machine, options, tools
from osc_virtcheck.probe.script.outcome import Unreadable
from tests.unit.probe import documents
from tests.unit.probe.test_libvirt import DOMAIN_CAPABILITIES

fuzz = settings(
    max_examples=int(os.environ.get('VIRTCHECK_TEST_FUZZ_EXAMPLES', '50')),
    deadline=None,
    derandomize=True,
    database=None,
)
# All that UTF-8 can spell. To ask for that codec takes seconds.
CHARACTERS = st.characters(exclude_categories=['Cs'])
FRAGMENTS = st.text(CHARACTERS, max_size=6) | st.sampled_from(
    [
        *(
            '$',
            '${',
            '$cpu_mode',
            '$state_path',
            '-',
            '^',
            ':',
            ',',
            '\n',
            '\n ',
        ),
        *('9' * 5000, '\u0663', '\xb2', '&#0;', '<a/>', "'", '\0'),
        '<?xml version="1.0" encoding="nonesuch"?>',
    ]
)


@st.composite
def damaged(draw, *originals):
    text = draw(st.sampled_from(originals))
    for _ in range(draw(st.integers(0, 3))):
        start = draw(st.integers(0, len(text)))
        end = start + draw(st.integers(0, 12))
        text = text[:start] + draw(FRAGMENTS) + text[end:]
    return text


@fuzz
@given(
    damaged(
        documents.capabilities(),
        documents.domain(1, extra='<cpu><feature name="a"/></cpu>'),
        DOMAIN_CAPABILITIES,
    )
)
def test_xml(text):
    for parse in (
        libvirt_xml.parse_capabilities,
        libvirt_xml.parse_domain,
        libvirt_xml.parse_domain_capabilities,
        libvirt_xml.parse_features,
    ):
        fact = parse(text)
        stored = msgspec.json.encode(fact)
        assert msgspec.json.decode(stored, type=type(fact)) == fact


@fuzz
@given(
    damaged(
        '[DEFAULT]\nreserved_huge_pages = node:0,size:2MB,count:4\n'
        'vcpu_pin_set = 1-4,^3\nreserved_host_cpus = 2\n',
        '[libvirt]\ncpu_mode = $virt_type\nvirt_type = a\ntb_cache_size = 1',
    )
)
def test_config(text):
    with contextlib.suppress(Unreadable):
        found = options.Options([('f', ini.parse(text, 'f'))], {})
        report = {each.name: found.setting(each) for each in options.DISCLOSED}
        report.update(type='nova-config', files=[])
        msgspec.convert(report, Fact[NovaConfig])


@fuzz
@given(damaged('processor : 0\nflags : vmx\n', ' QEMU: Checking a : PASS (b)'))
def test_lines(text):
    msgspec.convert(tools.parse_validations(text), list[Validation])
    with contextlib.suppress(Unreadable):
        msgspec.convert(machine.parse_cpuinfo(text), Processor)
