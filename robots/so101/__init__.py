"""The SO-101 arm: its geometry, its simulated twin, its tasks and their experts."""
