description: Read each receipt.
steps:
  - id: receipts
    for_each: input
    steps:
      - {id: read, agent: receipt-reader, task: Read this receipt.}
