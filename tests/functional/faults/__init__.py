"""Every command against every fault, through a proxy."""
