"""The `verdict` command. Each module here with an `add_parser` function adds subcommands."""
