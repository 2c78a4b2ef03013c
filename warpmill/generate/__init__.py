"""The generator: it turns a spec into the source of a Warp kernel."""
