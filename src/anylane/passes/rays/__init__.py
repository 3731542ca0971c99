"""Ray tracing as plain IR, for every target and device that has none of its own."""
