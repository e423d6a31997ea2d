"""What a compute host claims: NUMA nodes, pages and PCI devices."""
