# No rule means deny, so no agent can send anything.
rules:
  - {subject: "workflow:prior-auth", target: "tool:cases.attach", effect: allow}
  - {subject: "workflow:prior-auth", target: "tool:questions.send", effect: allow}
  - {subject: "workflow:prior-auth", target: "tool:letters.send", effect: allow}
  # A clerk approves each question. Its reminder then goes by itself.
  - subject: workflow:prior-auth
    target: tool:questions.send
    effect: approval
    group: clerks
    when: "!args.subject.startsWith('Reminder:')"
  # Any letter but an approval needs a nurse's denial, whatever the workflow's other steps say.
  - subject: workflow:prior-auth
    target: tool:letters.send
    effect: deny
    when: >-
      !args.subject.startsWith('Approved:') &&
      !(steps.nurse.status == 'completed' && steps.nurse.output.decision == 'deny')
  # A second letter, as after an appeal, is for a nurse to approve.
  - subject: workflow:prior-auth
    target: tool:letters.send
    effect: approval
    group: nurses
    when: steps.gaps.output.decided_before
