"""Acoustic measures, one file per family, and the stage that computes them."""
