"""Making the expressions that a move needs."""
