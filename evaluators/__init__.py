"""Scoring of one snapshot on fixed episodes."""
