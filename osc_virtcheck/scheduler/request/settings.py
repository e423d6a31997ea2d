"""A flavor's extra specs and an image's properties, read as Nova does.

Most settings have two names: ``hw:cpu_policy`` on a flavor is
``hw_cpu_policy`` on an image. This module uses the flavor's name.
"""

import copy
from collections.abc import Mapping

from oslo_utils import strutils

from osc_virtcheck.model import releases
from osc_virtcheck.model.base import Microversion
from osc_virtcheck.model.servers import BootImage, ServerFlavor

_FLAVOR_CHOICES = {
    'hw:emulator_threads_policy': ('share', 'isolate'),
    'hw:tpm_secret_security': ('user', 'host', 'deployment'),
}
_SHARED_CHOICES = {
    'hw:cpu_policy': ('shared', 'dedicated', 'mixed'),
    'hw:cpu_thread_policy': ('prefer', 'isolate', 'require'),
    'hw:ephemeral_encryption_format': ('plain', 'luks', 'luksv2'),
    'hw:maxphysaddr_mode': ('passthrough', 'emulate'),
    'hw:mem_encryption_model': (
        *('amd-sev', 'amd-sev-es', 'amd-sev-snp'),
        'intel-tdx',
    ),
    'hw:pci_numa_affinity_policy': (
        'required',
        'preferred',
        'legacy',
        'socket',
    ),
    'hw:sound_model': (
        *('sb16', 'es1370', 'pcspk', 'ac97'),
        *('ich6', 'ich9', 'usb', 'virtio'),
    ),
    'hw:tpm_model': ('tpm-tis', 'tpm-crb'),
    'hw:tpm_version': ('1.2', '2.0'),
    'os:secure_boot': ('required', 'optional', 'disabled'),
}
_CHOICES = _FLAVOR_CHOICES | _SHARED_CHOICES

# A Nova without the capability ignores the setting.
_NEWER_SETTINGS = {
    'hw:ephemeral_encryption': releases.EPHEMERAL_ENCRYPTION,
    'hw:ephemeral_encryption_format': releases.EPHEMERAL_ENCRYPTION,
    'hw:locked_memory': releases.LOCKED_MEMORY,
    'hw:firmware_stateless': releases.STATELESS_FIRMWARE,
    'hw:maxphysaddr_mode': releases.MAXPHYSADDR,
    'hw:virtio_packed_ring': releases.VIRTIO_PACKED_RING,
    'hw:mem_encryption_model': releases.MEM_ENCRYPTION_MODELS,
    'hw:sound_model': releases.SOUND_MODELS,
    'hw:tpm_secret_security': releases.TPM_SECRET_SECURITY,
}


class Refused(Exception):
    """Nova would raise an error. The text is a clause that says why."""


def is_true(text: str | None) -> bool:
    """Read a boolean as oslo does: an unknown word is false."""
    return bool(strutils.bool_from_string(text or ''))


def integer(text: str) -> int | None:
    try:
        return int(text)
    except ValueError:
        return None


def image_key(key: str) -> str:
    return key.replace(':', '_')


class Settings:
    """No image stands for one that suits the flavor and asks for nothing."""

    def __init__(self, flavor: ServerFlavor, image: BootImage | None) -> None:
        self.flavor = flavor
        self.has_image = image is not None
        self.specs: Mapping[str, str] = flavor.extra_specs or {}
        self.properties: Mapping[str, str] = image.properties if image else {}

    def read_by(self, newest: Microversion) -> 'Settings':
        """Return a copy without the settings that an older Nova ignores."""
        later = {
            key
            for key, needed in _NEWER_SETTINGS.items()
            if needed.is_in(newest) is False
        }
        later |= set(map(image_key, later))
        kept = copy.copy(self)
        kept.specs, kept.properties = (
            {key: value for key, value in part.items() if key not in later}
            for part in (self.specs, self.properties)
        )
        return kept

    def pair(self, key: str) -> tuple[str | None, str | None]:
        """Return the flavor's value and the image's."""
        return self.specs.get(key), self.properties.get(image_key(key))

    def flavor_value(self, key: str) -> str | None:
        """Return the flavor's value, which has to be one of the choices."""
        if value := self.specs.get(key):
            _check_choice(key, value, _CHOICES[key])
        return value or None

    def choice(self, key: str) -> str | None:
        """Return the choice on which flavor and image have to agree."""
        ours, theirs = self.flavor_value(key), self.pair(key)[1]
        if ours and theirs and ours != theirs:
            raise self.conflict(key)
        return ours or theirs

    def flag(self, key: str) -> bool:
        """Return the boolean on which flavor and image have to agree."""
        said = {is_true(text) for text in self.pair(key) if text is not None}
        if len(said) > 1:
            raise self.conflict(key)
        return True in said

    def conflict(self, key: str) -> Refused:
        ours, theirs = self.pair(key)
        return Refused(
            f"the flavor's {key}={ours} conflicts with the image's "
            f'{image_key(key)}={theirs}'
        )

    def check_image_choices(self) -> None:
        """Refuse an invalid property, even if it would have no effect."""
        for key, choices in _SHARED_CHOICES.items():
            if (value := self.pair(key)[1]) is not None:
                _check_choice(f"the image's {image_key(key)}", value, choices)

    @property
    def image_traits(self) -> list[str]:
        """The traits that the image requires. It cannot forbid any."""
        return [
            key.removeprefix('trait:')
            for key, value in self.properties.items()
            if key.startswith('trait:') and value == 'required'
        ]

    @property
    def pmem_labels(self) -> list[str]:
        labels = self.specs.get('hw:pmem', '').split(',')
        return [label.strip() for label in labels if label.strip()]


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise Refused(
            f"{name} is '{value}', and has to be one of {', '.join(choices)}"
        )
