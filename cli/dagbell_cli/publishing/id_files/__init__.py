"""Reads record IDs from lists, CSV and JSON files, without loading a whole file into memory."""
