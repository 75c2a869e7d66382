"""Any MJCF file as a batch of robots, with a task made of terms."""
