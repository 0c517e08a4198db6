{type: folder, path: arrivals, workflow: faxes, user: mailroom, quiet: 1s}
