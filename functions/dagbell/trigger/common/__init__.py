"""What the jobs share: outcomes, telemetry, notes, and the ways to DynamoDB, SQS and Airflow."""
