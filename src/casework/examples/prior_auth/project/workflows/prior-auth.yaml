description: Decide requests for prior authorisation. Only a nurse can deny one.
steps:
  - id: requests
    for_each: input
    escalate: senior-nurses   # they can decide an overdue request, so they must be nurses too
    outcome: steps.letter.output.outcome
    steps:
      # A request counts as urgent until it is known not to be, so one that cannot be read has a deadline too.
      - {id: clock, set: {due: 72h}}
      - {id: intake, agent: intake, task: Read the request.}
      - id: file
        when: steps.intake.output.drug != null || steps.intake.output.urgent != null
        set:
          title: ${steps.intake.output.member_name}
          keys: &keys {member: "${steps.intake.output.member_id}", born: "${steps.intake.output.date_of_birth}"}
      - {id: clerk, review: clerks, of: intake, when: size(steps.intake.unsupported) > 0, task: Check what was read.}
      - {id: standard, set: {due: 7d}, when: steps.file.status == 'completed' && steps.intake.output.urgent != true}

      # What comes with no request form, as a late fax does, joins its member's case and ends here.
      - {id: join, tool: cases.attach, when: steps.file.status == 'skipped', args: {keys: *keys}}
      - id: stray
        approval: clerks
        when: steps.file.status == 'skipped'
        task: >-
          This has no request form, and matches no case. Approve to have a nurse decide it as a request.
          Or add its files to the right case, and cancel this one.

      - {id: files, tool: files.list}
      # With no policy for the drug, or if the agent fails, a nurse decides with no findings.
      - id: criteria
        agent: criteria
        when: steps.intake.output.drug != null && steps.intake.output.drug.lowerAscii() == 'examplimab'
        on_error: continue
        task: Judge the request against the coverage policy.
      - id: doubts
        review: nurses
        of: criteria
        when: size(steps.criteria.unsupported) > 0
        task: Some findings lack evidence. Check each. If you leave all of them met, the request is approved.
      - {id: gaps, script: gaps.py, args: {steps: "${steps}", keys: "${case.keys}"}}

      # A reply starts a revision, which finds nothing missing and skips these four.
      - id: ask
        tool: questions.send
        when: steps.gaps.output.ask
        on_error: continue
        args: {subject: "Information needed: request ${case.id}", body: "${steps.gaps.output.question}"}
      - {id: patience, wait: "${setup.remind_after}", when: steps.ask.status == 'completed'}
      - id: remind
        tool: questions.send
        when: steps.ask.status == 'completed'
        on_error: continue
        args: {subject: "Reminder: request ${case.id}", body: "${steps.gaps.output.reminder}"}
      - {id: last_day, wait: 24h, when: steps.ask.status == 'completed'}

      - id: nurse
        review: nurses
        of: criteria
        when: steps.gaps.output.needs_a_nurse
        sample: 0.05
        decisions: [approve, deny]
        task: >-
          ${steps.gaps.output.task}${steps.ask.status == 'failed' ? ' The prescriber was not asked for what is missing.' : ''}
      # This key outlasts a revision, so that what comes later, such as an appeal, goes to a nurse.
      - id: decided
        set: {keys: {decision: "${steps.nurse.status == 'completed' ? steps.nurse.output.decision : 'approve'}"}}
      - id: reason
        review: nurses
        when: case.keys.decision == 'deny' && size(steps.gaps.output.unmet) == 0 && steps.nurse.output.note.trim() == ''
        decisions: [deny]
        task: This request was denied with no note, and no finding is against it. Write the letter's reason as your note.
      - {id: letter, script: letter.py, args: {steps: "${steps}"}}
      - id: send
        tool: letters.send
        args: {subject: "${steps.letter.output.subject}: request ${case.id}", body: "${steps.letter.output.body}"}
