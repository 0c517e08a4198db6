"""One module for each area. Its `router` is served under /console, to people who are signed in."""
