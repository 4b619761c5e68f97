"""Measures how much personal data `dagbell airflow scan` finds, and how often it is wrong."""
