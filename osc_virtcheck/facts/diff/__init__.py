"""What changed between two facts files."""
