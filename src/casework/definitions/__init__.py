"""What people write, as validated data."""
