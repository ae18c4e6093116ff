"""`verdict import`: logs, traces and other tools' files in, a flat golden set out."""
