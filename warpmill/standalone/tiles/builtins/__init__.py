"""Each tile builtin, as the loops that compute it."""
