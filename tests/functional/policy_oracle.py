"""Judges a policy file by the rules of one release, in the lab's Python.

Arguments: the service, the release's wheel and the file. It writes as JSON
the rules that the release lacks, and the access that each login gains or
loses through the file.
"""

import importlib
import json
import sys
import types
import warnings
from unittest import mock

from oslo_config import cfg
from oslo_policy import policy

LOGINS = {
    'admin': {'roles': ['admin', 'member', 'reader'], 'project_id': 'other'},
    'system admin': {'roles': ['admin', 'reader'], 'system_scope': 'all'},
    'system reader': {'roles': ['reader'], 'system_scope': 'all'},
    'domain reader': {'roles': ['reader'], 'domain_id': 'domain'},
    'service': {'roles': ['service'], 'project_id': 'other'},
    'manager': {'roles': ['manager', 'reader'], 'project_id': 'project'},
    'member': {'roles': ['member', 'reader'], 'project_id': 'project'},
    'legacy member': {'roles': ['_member_'], 'project_id': 'project'},
    'stranger': {'roles': ['member', 'reader'], 'project_id': 'other'},
    'virtcheck': {'roles': ['reader', 'virtcheck'], 'project_id': 'other'},
}
TARGET = {'project_id': 'project', 'target.domain_id': 'domain'}


def default_rules(service, wheel):
    """Import the release's policies, and none of its other code."""
    for name in (service, f'{service}.common'):
        package = sys.modules[name] = types.ModuleType(name)
        package.__path__ = [f'{wheel}/{name.replace(".", "/")}']
    sys.modules[service].conf = sys.modules[f'{service}.conf'] = mock.Mock()
    parent = 'keystone.common' if service == 'keystone' else service
    rules = list(importlib.import_module(f'{parent}.policies').list_rules())
    for rule in rules:
        # No file can change the scope that a rule takes.
        rule.scope_types = None
    return rules


def enforcer(rules, path, *, new_defaults):
    conf = cfg.ConfigOpts()
    conf([], default_config_files=[])
    made = policy.Enforcer(conf, policy_file=path)
    conf.set_override('enforce_new_defaults', new_defaults, 'oslo_policy')
    made.register_defaults(rules)
    made.load_rules()
    return made


def allowed(rules, path, *, new_defaults):
    judge = enforcer(rules, path, new_defaults=new_defaults)
    return {
        (login, rule.name)
        for login, values in LOGINS.items()
        for rule in rules
        if judge.enforce(
            rule.name, TARGET, {**values, 'is_admin': 'admin' in login}
        )
    }


def main(service, wheel, path):
    warnings.simplefilter('ignore')
    rules = default_rules(service, wheel)
    loaded = enforcer(rules, path, new_defaults=False)
    answer = {
        'unknown': sorted(loaded.file_rules.keys() - {r.name for r in rules}),
        'references_exist': loaded.check_rules(),
        'overridden': sorted(loaded.file_rules),
        'lost': [],
        'gained': [],
    }
    for new_defaults in (False, True):
        before = allowed(rules, '/nonexistent', new_defaults=new_defaults)
        after = allowed(rules, path, new_defaults=new_defaults)
        answer['lost'] += sorted(before - after)
        answer['gained'] += sorted(after - before)
    json.dump(answer, sys.stdout)


if __name__ == '__main__':
    main(*sys.argv[1:])
