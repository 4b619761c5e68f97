"""The trigger function. It consumes messages, watches runs, and answers the CLI's questions."""
