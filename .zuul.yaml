- job:
    name: osc-virtcheck-functional
    parent: devstack-tox-functional-consumer
    description: |
      Run the functional tests against a one-node DevStack. Those that need
      the planted faults of the project's own lab are skipped.
    timeout: 5400
    vars:
      tox_envlist: functional
      tox_environment:
        OS_CLOUD: devstack-admin

- project:
    check:
      jobs: &jobs
        - tox-linters:
            vars:
              tox_envlist: pep8,mypy
        - tox-py310
        - tox-py313
        - tox-docs
        - osc-virtcheck-functional
    gate:
      jobs: *jobs
