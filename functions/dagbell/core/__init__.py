"""What every other package builds on: errors, reasons, events, runs, batching and deadlines."""
