"""The loop of a training run, and its side of each kind of worker."""
