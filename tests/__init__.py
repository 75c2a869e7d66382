"""A package, so that the processes that tests start can import their tasks."""
