rules:
  - {subject: "workflow:pay-invoices", target: "tool:purchasing.getOrder", effect: allow}
  - {subject: "workflow:pay-invoices", target: "tool:purchasing.schedulePayment", effect: allow}
  # Above 5,000, two people in finance approve, and neither is the one who started the run.
  - subject: organization
    target: tool:purchasing.schedulePayment
    effect: approval
    when: args.amount > 5000
    group: finance
    approvers: 2
    not_requester: true
