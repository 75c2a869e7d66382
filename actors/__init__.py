"""Collection: whatever turns a snapshot into rollouts."""
