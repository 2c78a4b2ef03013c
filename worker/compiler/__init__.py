"""The child process in which Warp runs. No other package imports Warp."""
