"""From a test case and a launch to a verdict."""
