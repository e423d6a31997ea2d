"""Reads the files that nova-compute reads, in the order that it does."""

import os
import re
from typing import Dict, Iterator, List, Optional, Sequence, Tuple

from . import ini, pci
from .files import HOST, permission_error
from .layouts import Layout
from .options import DISCLOSED, Options
from .outcome import Json, Unreadable, attempt
from .processes import Process

_UUID = re.compile(''.join(f'([0-9a-f]{{{n}}})' for n in (8, 4, 4, 4, 12)))
_NAMES = ('nova', 'nova-compute')
# RDO's build of oslo.config reads this before the other default files.
_DISTRIBUTION_FILE = '/usr/share/nova/nova-dist.conf'
_CEPH_FILE = '/etc/ceph/ceph.conf'


class Config:
    """The configuration of a nova-compute, running or not."""

    def __init__(self, process: Optional[Process], layout: Layout) -> None:
        self._process = process
        self._layout = layout
        self._arguments = (
            process.arguments if process else layout.usual_arguments
        )
        self._environment = (process and process.environment) or {}
        self.pid = str(process.pid) if process else 'self'
        self.root = HOST
        if process and process.environment is not None:
            self.root = process.root
        elif process and layout.is_contained:
            raise permission_error("the files in nova-compute's container")

        self._paths = [*self._default_paths(), *self._given_paths()]
        if not self._paths:
            stopped = '' if process else 'nova-compute is not running, and '
            raise Unreadable(f'{stopped}no nova.conf was found')
        self._texts = {path: self._read(path) for path in self._paths}
        self.options = self._parse(self._texts)

    def report(self) -> Json:
        process = self._process
        return {
            'type': 'nova-config',
            'files': [self._describe(path) for path in self._paths],
            'environment_is_hidden': bool(
                process and process.environment is None
            ),
            'virt_type_in_sources': attempt(self._virt_type_in_sources),
            'has_listed_device': attempt(pci.has_listed_device, self.options),
            'pci_devices': attempt(pci.listed_devices, self.options),
            **{each.name: self.options.setting(each) for each in DISCLOSED},
        }

    def compute_id(self) -> Optional[str]:
        """Return the UUID that Nova keeps beside its config or its state."""
        directories = [os.path.dirname(path) for path in self._paths]
        state_path = self.options.text('state_path')
        for directory in directories + ([state_path] if state_path else []):
            path = f'{directory}/compute_id'
            text = self.root.text(path)
            if text is not None:
                # The uuid module of Python 3.6 runs programs on import.
                digits = text.strip().replace('-', '').lower()
                match = _UUID.fullmatch(digits)
                if match is None:
                    raise Unreadable(f'{path} holds no UUID')
                return '-'.join(match.groups())
        return None

    def log_path(self) -> Optional[str]:
        given = dict(_options(self._arguments))
        name = given.get('--log-file') or self.options.text('log_file')
        directory = given.get('--log-dir') or self.options.text('log_dir')
        if not name and not directory:
            return None
        return os.path.join(directory or '', name or 'nova-compute.log')

    def instances_path(self) -> Optional[str]:
        path = self.options.text('instances_path')
        return self._absolute(path) if path else None

    def ceph_conf_path(self) -> Optional[str]:
        path = self.options.text('images_rbd_ceph_conf')
        if path is None:
            return None
        default = self._environment.get('CEPH_CONF', _CEPH_FILE)
        return self._absolute(path or default)

    def _default_paths(self) -> Iterator[str]:
        # A stopped container's files are not the host's /etc/nova.
        if self._process is None and self._layout.is_contained:
            return
        given = dict(_options(self._arguments))
        if '--config-file' not in given:
            if self.root.has(_DISTRIBUTION_FILE):
                yield _DISTRIBUTION_FILE
            yield from self._search('.conf')
        if '--config-dir' not in given:
            for directory in self._search('.conf.d'):
                yield from self._drop_ins(directory)

    def _given_paths(self) -> Iterator[str]:
        for option, value in _options(self._arguments):
            if option == '--config-file':
                yield self._absolute(value)
            elif option == '--config-dir':
                yield from self._drop_ins(self._absolute(value))

    def _search(self, suffix: str) -> Iterator[str]:
        """Yield the first hit for each default name."""
        directories = ['/etc/nova', '/etc']
        home = self._environment.get('HOME')
        if home:
            directories[:0] = [os.path.join(home, '.nova'), home]
        for variable in ('SNAP_COMMON', 'SNAP'):
            if self._environment.get(variable):
                directories.append(self._environment[variable] + '/etc/nova')
        for name in _NAMES:
            for directory in directories:
                path = os.path.join(directory, name + suffix)
                if self.root.status(path):
                    yield path
                    break

    def _drop_ins(self, directory: str) -> List[str]:
        return [
            os.path.join(directory, name)
            for name in self.root.names(directory) or ()
            if name.endswith('.conf') and not name.startswith('.')
        ]

    def _absolute(self, path: str) -> str:
        if path.startswith('/'):
            return os.path.normpath(path)
        directory = self._process.directory if self._process else None
        if directory is None:
            raise permission_error("nova-compute's working directory")
        return os.path.normpath(os.path.join(directory, path))

    def _read(self, path: str) -> str:
        text = self.root.text(path)
        if text is None:
            raise Unreadable(
                f'{path} is missing, so nova-compute cannot start; restore it'
            )
        return text

    def _parse(self, texts: Dict[str, str]) -> Options:
        files = [(path, ini.parse(texts[path], path)) for path in self._paths]
        return Options(files, self._environment)

    def _source(self, path: str) -> Optional[str]:
        """Return the host's file that the container has copied to a path."""
        directory = self._layout.source_directory
        if not (self._process and directory):
            return None
        # TripleO keeps the tree under /etc/nova. The others are flat.
        names = os.path.relpath(path, '/etc/nova'), os.path.basename(path)
        sources = (f'{directory}/{n}' for n in names if n[:2] != '..')
        return next(filter(HOST.has, sources), None)

    def _virt_type_in_sources(self) -> Optional[str]:
        sources = {path: self._source(path) for path in self._paths}
        copies = {p: HOST.required_text(s) for p, s in sources.items() if s}
        if not copies:
            return None
        return self._parse({**self._texts, **copies}).text('virt_type')

    def _describe(self, path: str) -> Json:
        status = self.root.status(path)
        if status is None:
            raise Unreadable(f'{path} vanished; probe again')
        file: Json = {'path': path, 'modified_at': status.st_mtime}
        source = self._source(path)
        if source:
            file['source_path'] = source
            file['source_differs'] = HOST.text(source) != self._texts[path]
        return file


def _options(arguments: Sequence[str]) -> Iterator[Tuple[str, str]]:
    """Yield each ``--name value`` and ``--name=value`` in order."""
    for index, argument in enumerate(arguments):
        name, equals, value = argument.partition('=')
        if name.startswith('--'):
            following = ''.join(arguments[index + 1 : index + 2])
            yield name, value if equals else following
