"""Projects that ship with Casework. Nothing imports them."""
