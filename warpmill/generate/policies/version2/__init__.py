"""Generator version 2. Once released, nothing in this folder may change."""
