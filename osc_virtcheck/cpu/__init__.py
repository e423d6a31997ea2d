"""Which hosts have the same CPU, and which model they all can give."""
