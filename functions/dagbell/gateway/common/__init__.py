"""What the gateway's parts share: items, people, the store and the audit trail."""
