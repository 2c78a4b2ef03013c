"""What is done to a tile kernel once it has been read."""
