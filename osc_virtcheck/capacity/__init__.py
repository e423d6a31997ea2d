"""How much of each resource class there is, is used and is free."""
