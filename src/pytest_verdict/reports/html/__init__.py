"""The HTML pages, with their templates and assets."""
