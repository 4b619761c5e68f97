"""The `Workflow` construct, and a module for each thing that it creates."""
