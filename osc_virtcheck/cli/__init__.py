"""The cliff commands: options in, rows out.

The client imports these modules on every run of ``openstack``, whatever
the command. They therefore import the other layers only inside the methods
that need them.
"""
