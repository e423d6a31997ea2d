"""Which hosts have the same CPU, and which CPU model suits them all."""
