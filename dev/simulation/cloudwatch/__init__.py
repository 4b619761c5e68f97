"""As much of CloudWatch as dagbell's template uses, written from AWS's documentation.

It has never been compared with the service. Its metrics arrive without delay.
"""
