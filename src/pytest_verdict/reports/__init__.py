"""Ways to draw a `Run`."""
