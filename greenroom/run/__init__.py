"""Whole jobs, from the words of a command to a result: training, recording and scoring."""
