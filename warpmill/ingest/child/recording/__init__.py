"""What runs inside a captured program. It must leave no trace there."""
