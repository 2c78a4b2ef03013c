"""From stored rows to a dataset folder, and to a report."""
