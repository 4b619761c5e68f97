"""The real trigger, several functions at once, with Airflow, AWS and time simulated in memory."""
