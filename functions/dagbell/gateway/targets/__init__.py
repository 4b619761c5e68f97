"""What can be repaired. Only these modules call SQS and Spanner for a sweep."""
