"""What a caller can ask for. Each operation authorises its call, and records it."""
