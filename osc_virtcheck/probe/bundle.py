"""Packs the script for a host's Python, and finds its report in the output."""

import functools
import importlib.resources
import shlex
from collections.abc import Mapping, Sequence

NO_PYTHON = 'virtcheck-no-python'
# The system's own come first: they may be run as root.
PYTHONS = ('/usr/bin/python3', '/usr/libexec/platform-python', 'python3')

# Isolated from the current directory and the environment, writing no
# bytecode, and without site packages.
_FLAGS = '-IBS'

# Any Python 3 has to parse this much, to say that it is too old.
_LOADER = """\
import sys
if sys.version_info < (3, 6):
    print({no_python!r})
    sys.exit()
from importlib.machinery import ModuleSpec

SOURCES = {sources!r}

class Importer:
    def find_spec(self, name, path, target=None):
        if name in SOURCES:
            return ModuleSpec(name, self, is_package='.' not in name)

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        name = module.__name__
        exec(compile(SOURCES[name], name, 'exec'), vars(module))

sys.meta_path.insert(0, Importer())
from virtcheck.main import main
"""


def launcher(pythons: Sequence[str]) -> list[str]:
    """Return a command that runs its input, with passwordless sudo if any.

    It is one line, since a login shell of any family has to pass it on.
    """
    script = (
        f'for python in {shlex.join(pythons)}; do '
        'command -v "$python" >/dev/null || continue; '
        f'set -- "$python" {_FLAGS} -; '
        '[ "$(id -u)" -ne 0 ] && sudo -n "$@" </dev/null >/dev/null 2>&1 '
        '&& exec sudo -n "$@"; exec "$@"; '
        f'done; echo; echo {NO_PYTHON}'
    )
    return ['sh', '-c', script]


def program(request: Mapping[str, str | float | bool | None]) -> str:
    """Return the text of a program that answers this request."""
    return f'{_modules()}main({dict(request)!a})\n'


def unfence(output: str, fence: str) -> str | None:
    """Return the report, without what login scripts print around it."""
    parts = output.split(f'\n{fence}\n')
    return parts[1] if len(parts) == 3 else None


@functools.cache
def _modules() -> str:
    package = importlib.resources.files('osc_virtcheck.probe.script')
    sources = {}
    for file in package.iterdir():
        if file.name.endswith('.py'):
            name = f'virtcheck.{file.name[:-3]}'.removesuffix('.__init__')
            sources[name] = file.read_text(encoding='utf-8')
    return _LOADER.format(no_python=NO_PYTHON, sources=sources)
