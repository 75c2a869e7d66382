"""Experience: rollouts, the tables that hold them, and episodes on disk."""
