"""What a run is made of: types, values, lanes and memory."""
