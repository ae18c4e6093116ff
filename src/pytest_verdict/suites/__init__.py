"""The engine: load a suite, run its cases, summarise and gate them."""
