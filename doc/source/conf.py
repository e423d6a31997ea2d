"""Sphinx settings. The package must be installed, for its entry points."""

import pathlib
import sys

import osc_virtcheck

sys.path.insert(0, str(pathlib.Path(__file__).with_name('_ext')))

project = 'osc-virtcheck'
release = version = osc_virtcheck.__version__
html_show_copyright = False

extensions = ['cliff.sphinxext', 'reference']
autoprogram_cliff_application = 'openstack'
# Every command has these, and the client's own manual explains them.
autoprogram_cliff_ignored = [
    '--help',
    '--column',
    '--fit-width',
    '--format',
    '--max-width',
    '--noindent',
    '--prefix',
    '--print-empty',
    '--quote',
    '--sort-ascending',
    '--sort-column',
    '--sort-descending',
    '--variable',
]
smartquotes = False
