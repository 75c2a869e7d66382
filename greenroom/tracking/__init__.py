"""What a run shows of itself: logs, the progress display, W&B, pictures and reports."""
