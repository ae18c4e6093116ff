"""The saved runs as a site: served, mounted in another app, or written as files."""
