"""The only code that changes a cloud: ``drain run`` and ``patch run``.

A run keeps no file. It reads what is left to do from the cloud and the hosts.
"""
