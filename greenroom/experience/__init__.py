"""The experience ledger: what earlier runs tried, how they ended and what they teach."""
