"""What runs inside the compiler process. No other package imports Warp."""
