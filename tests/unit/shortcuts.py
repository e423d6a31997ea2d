"""Does once what the client's libraries would repeat in each run of the shell.

The options, the cloud's settings, the login and the connection are still new
each time, and nothing of this plugin is patched. The tests that start the
installed command run without any of this.
"""

import functools
import importlib.metadata
import logging

import iso8601
import os_service_types
import requests
from cliff import commandmanager
from oslo_utils import strutils


def take(patch):
    _load_commands_once(patch)
    _mask_each_text_once(patch)
    _set_only_new_log_levels(patch)
    _remember(patch, importlib.metadata, 'version')
    # Each call copies the whole table of service types.
    _remember(patch, os_service_types.ServiceTypes, 'get_all_types')
    # Each request parses the token's expiry.
    _remember(patch, iso8601, 'parse_date')
    # Each request searches the environment, and no test uses a proxy.
    patch.setattr(requests.sessions, 'get_environ_proxies', _no_proxies)


def _no_proxies(url, no_proxy=None):
    return {}


def _remember(patch, owner, name):
    cached = functools.cache(getattr(owner, name))
    # A plain function, so that it also works as a method.
    patch.setattr(owner, name, lambda *args, **more: cached(*args, **more))


def _load_commands_once(patch):
    """The shell loads a thousand commands, whichever one it runs."""
    manager = commandmanager.CommandManager
    load, groups = manager.load_commands, {}

    def load_commands(self, group):
        if group in groups:
            self.group_list.append(group)
            self.commands.update(groups[group])
            return
        earlier = dict(self.commands)
        load(self, group)
        groups[group] = {
            name: command
            for name, command in self.commands.items()
            if command is not earlier.get(name)
        }

    patch.setattr(manager, 'load_commands', load_commands)


def _mask_each_text_once(patch):
    """The shell masks its settings for the debug log, shown or not."""
    mask = functools.lru_cache(strutils.mask_password)

    def mask_password(message, *args, **more):
        return mask(str(message), *args, **more)

    patch.setattr(strutils, 'mask_password', mask_password)


def _set_only_new_log_levels(patch):
    """Setting a level visits each of the client's many loggers."""
    set_level = logging.Logger.setLevel

    def set_new_level(self, level):
        if level != self.level:
            set_level(self, level)

    patch.setattr(logging.Logger, 'setLevel', set_new_level)
