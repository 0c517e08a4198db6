"""The ledger, the checkers and the barrier."""
