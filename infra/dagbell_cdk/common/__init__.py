"""The functions, roles, tables and networks that several constructs build alike."""
