"""The adapter for SQS: messages, batch calls, dead letters, back-off and the publisher."""
