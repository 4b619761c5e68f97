"""The commands that show how a deployment is doing, and change nothing."""
