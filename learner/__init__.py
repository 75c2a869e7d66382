"""Learning algorithms behind one small interface."""
