"""Tables, splits and audio."""
