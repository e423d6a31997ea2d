"""All input: reads the OpenStack APIs and the hosts, and gives a snapshot."""
