"""The most that is read. Input past a limit is refused; docs/limits.md lists them for users."""

# Room for 100,000 cases with 10 kB of passages each. A workbook counts as its unpacked size.
MAX_FILE_BYTES = 1_000_000_000
# Several times the longest context window.
MAX_CELL_CHARS = 10_000_000
MAX_CASES = 500_000
# Lists and mappings inside one another.
MAX_NESTING = 100
# Values that the aliases of one YAML file stand for. Long text counts once per 100 characters.
MAX_YAML_ALIAS_VALUES = 5_000_000
# Rows times columns. Empty cells count, since the readers hold them too.
MAX_TABLE_CELLS = 20_000_000
# A collector writes a whole batch of spans on one line.
MAX_LOG_LINE_CHARS = 50_000_000
# For `verdict generate`: all its documents together, and the rows of one run.
MAX_DOCUMENT_BYTES = 200_000_000
MAX_GENERATED_CASES = 10_000

MAX_DOWNLOAD_BYTES = 500_000_000
MAX_DOWNLOAD_SECONDS = 300
MAX_REDIRECTS = 10
