"""Shows an operator why a message failed, and nothing personal."""
