"""From a live kernel to a source that stands alone."""
