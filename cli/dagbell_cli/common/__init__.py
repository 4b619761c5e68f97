"""What all commands share: options, output, errors and finding the deployment."""
