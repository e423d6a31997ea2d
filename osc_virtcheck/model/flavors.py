"""The flavors and images from which a server can be booted."""

from typing import Annotated

from osc_virtcheck.model.allocations import Time
from osc_virtcheck.model.base import Amount, Record
from osc_virtcheck.model.servers import BootImage, ServerFlavor
from osc_virtcheck.model.text import Id, Public, Redact


class Flavor(ServerFlavor, frozen=True, kw_only=True):
    id: Id
    # None in a facts file that does not say.
    is_public: bool | None = None


# What unified limits call the quotas that Nova's API shows.
UNIFIED_NAMES = {
    'instances': 'servers',
    'cores': 'class:VCPU',
    'ram': 'class:MEMORY_MB',
}


class Quota(Record, frozen=True):
    """A project's ``instances``, ``cores`` or ``ram``. -1 is no limit."""

    name: Public
    limit: Amount
    used: Amount
    # Whether Keystone has a registered limit for it. None if Nova is too old.
    is_registered: bool | None = None


class Image(Record, frozen=True):
    """An image in Glance, with the minimums that a flavor must meet."""

    id: Id
    status: Public
    boot: BootImage
    name: Annotated[str | None, Redact('image')] = None
    min_ram_mib: Amount = 0
    min_disk_gib: Amount = 0
    size_bytes: Amount = 0
    # Left out of Glance's lists, but still bootable by its ID.
    is_hidden: bool = False
    updated_at: Time | None = None
