"""What a server asks for: its flavor, its image and its quota."""
