"""Starting Ray, storage, settings and user-facing errors."""
