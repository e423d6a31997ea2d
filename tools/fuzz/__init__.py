"""A coverage-guided fuzzer for facts files and for what hosts report."""
