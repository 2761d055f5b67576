"""The audio language model: loading, the shared-prefix forward and generation."""
