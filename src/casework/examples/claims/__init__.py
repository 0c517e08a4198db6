"""The reference example. `project/` is what `casework demo` writes; these modules make its input and run it."""
