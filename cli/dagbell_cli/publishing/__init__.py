"""The command that sends record IDs, and its readers of files."""
