"""Building both container images, and trying each."""
