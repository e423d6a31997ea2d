"""The program that runs on a compute host.

These modules travel as one text on standard input. They use Python 3.6 and
its standard library, import nothing from outside this package, and write
nothing. Their report has the JSON form of the records in ``model``, except for
libvirt's XML, which the client parses.
"""
