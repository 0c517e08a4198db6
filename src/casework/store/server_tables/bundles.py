"""Where each installed bundle came from."""
