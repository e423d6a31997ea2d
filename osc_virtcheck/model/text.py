"""Types for the text in a record. Each says how the text is redacted.

A field of plain ``str`` has no rule, and stops the redaction. Numbers, times
and a ``Literal`` need none.
"""

from typing import Annotated, NamedTuple


class Redact(NamedTuple):
    """Replace the text with a stand-in such as ``zone-3``.

    Some kinds keep a part of the text. See ``facts/redaction/rules.py``.
    """

    kind: str


# In a generic record: use the rule of the field that holds the record.
INHERITED = Redact('inherited')

# A word of Nova, libvirt or the kernel, where no site can put a name.
Public = Annotated[str, Redact('public')]

Id = Annotated[str, Redact('id')]
NodeId = Annotated[str, Redact('node-id')]
HostName = Annotated[str, Redact('host')]
ZoneName = Annotated[str, Redact('zone')]
ProviderName = Annotated[str, Redact('provider')]
Trait = Annotated[str, Redact('placement-name')]
ResourceClass = Annotated[str, Redact('placement-name')]
VersionText = Annotated[str, Redact('version')]
Reason = Annotated[str, Redact('failure')]
