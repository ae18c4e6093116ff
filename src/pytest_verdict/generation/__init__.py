"""Starting from what a project has: documents in, cases out; and a first suite for them."""
