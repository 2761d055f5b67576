"""A listening test in the browser."""
