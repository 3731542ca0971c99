"""Geometry for rays. `geometry` has what users make, `tree` arranges boxes, and `packing` gives a scene its bytes."""
