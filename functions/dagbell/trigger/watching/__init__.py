"""The watch, which a schedule invokes to ask Airflow what became of the runs."""
