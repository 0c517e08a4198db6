"""Use cases. Each takes the acting user, and reaches only that user's organization."""
