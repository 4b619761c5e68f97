"""AWS's list prices for us-east-1, in USD."""

DASHBOARD, METRIC, ALARM_METRIC, SECRET = 3, 0.30, 0.10, 0.40  # For a month.
SQS_REQUEST, LAMBDA_REQUEST = 0.40e-6, 0.20e-6
WRITE, READ = 0.625e-6, 0.125e-6  # One of DynamoDB's units.
STORED_BYTE = 0.25 / 2**30  # For a month.
LAMBDA_SECOND = 0.0000133334 / 2  # At 512 MB on arm64.
LOG_BYTE = 0.50 / 2**30
BYTES_THAT_LAMBDA_LOGS = 300  # For each invocation. This one is assumed.
