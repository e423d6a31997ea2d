"""Made-up compute nodes and guests, written into the lab's databases.

The real Nova and Placement APIs then serve them. No nova-compute stands
behind these nodes: a call that needs one (diagnostics, console log, boot)
times out, as it does on a dead host.
"""
