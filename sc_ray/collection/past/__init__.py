"""The results of past listening tests."""
