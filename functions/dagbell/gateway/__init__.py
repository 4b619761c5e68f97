"""The operator gateway, through which people inspect and repair dead letters and outbox rows."""
