"""Invoices against purchase orders. Run it with `python -m casework.examples.invoices [DIR]`."""
