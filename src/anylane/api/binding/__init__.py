"""The way from the `args` of a launch or a draw to what a device takes. `binder` is the way in."""
