"""The commands that set up the Spanner outbox and run its relay."""
