"""The function that turns on EventBridge for source buckets during a deployment."""
