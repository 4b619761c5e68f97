"""The commands that work on the configuration file, before anything is deployed."""
