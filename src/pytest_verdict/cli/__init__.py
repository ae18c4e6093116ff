"""The `verdict` command. Modules import what a command needs only when it runs."""
