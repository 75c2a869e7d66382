"""What the `check` and `attach` commands put together."""
