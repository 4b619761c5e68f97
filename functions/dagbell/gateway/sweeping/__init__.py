"""Goes through all of a target's items, in steps that each fit one invocation."""
