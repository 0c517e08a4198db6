description: Read each message, and acknowledge those that ask for something.
steps:
  - id: messages
    for_each: input
    steps:
      - {id: respond, agent: responder, task: "Handle message ${case.id}."}
