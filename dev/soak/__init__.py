"""Counts what is lost, doubled or stuck, from Airflow's side, while everything fails."""
