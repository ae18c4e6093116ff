"""`verdict mcp`: the engine and the record store, served to agents."""
