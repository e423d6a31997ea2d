"""Where the tools and the functional tests find the lab and the client."""

import os
import pathlib
import sys

_DEFAULT_LAB_DIR = '/var/tmp/virtcheck-lab'  # noqa: S108  # as in tools/lab

LAB_DIR = pathlib.Path(os.environ.get('LAB_DIR', _DEFAULT_LAB_DIR))
LAB_SCRIPT = str(pathlib.Path(__file__).parent / 'lab' / 'lab')

# The command that is installed beside this Python.
OPENSTACK = str(pathlib.Path(sys.executable).with_name('openstack'))
