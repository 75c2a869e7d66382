"""Networks with their normalisers inside, and the snapshots that carry them."""
