"""Selecting the measures that listeners follow, and fitting probabilities to their votes."""
