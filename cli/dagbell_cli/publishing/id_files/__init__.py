"""Reads record IDs from files as people save them, in flat memory."""
