"""KVM or emulation, for hosts and guests."""
