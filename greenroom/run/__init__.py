"""One training run: its folder, its checks and the loop that drives it."""
