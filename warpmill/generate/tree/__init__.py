"""The typed program tree, and its printer."""
