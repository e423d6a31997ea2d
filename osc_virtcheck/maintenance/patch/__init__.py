"""Which hosts and guests still run the code that a fix replaces.

``fix`` says what counts as fixed, and ``versions`` compares versions.
``findings`` looks at the boot time, the kernel and QEMU. From those, ``hosts``
and ``servers`` tell what each needs, and ``listing`` gives them as rows.
"""
