"""CloudWatch metrics, and the alarms and dashboards that read them."""
