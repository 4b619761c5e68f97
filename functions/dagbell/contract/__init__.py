"""What the functions, the CDK constructs and the CLI must agree on."""
