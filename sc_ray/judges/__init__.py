"""The judge interface, its kinds, and labeling."""
