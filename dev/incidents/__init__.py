"""Incidents on a simulated clock: the real function, and the template's alarms and dashboards."""
