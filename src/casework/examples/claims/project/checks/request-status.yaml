# "Requested" rests on the receipt of a request that was sent. An approval permits one, and proves nothing.
type: rule
rule: >-
  output.missing.all(m,
    [receipts.filter(r, r.tool == 'cases.get' && r.outcome == 'ok' &&
      string(r.args.case) == output.packet && (!has(r.args.run) || r.args.run == ''))
    ].all(lookups, size(lookups) > 0 && lookups.all(r,
      [r.data.observed.receipts
        .filter(s, s.tool == 'outreach.request_document' && s.args.document == m.document).map(s, s.outcome)
      ].all(outcomes, m.request == (
        'ok' in outcomes ? 'sent' :
        'unknown' in outcomes ? 'unconfirmed' :
        r.data.decided.approvals.exists(a, a.tool == 'outreach.request_document' &&
          a.args.document == m.document && a.status == 'pending') ? 'awaiting approval' : 'none')))))
message: I could not verify whether a request was sent.
