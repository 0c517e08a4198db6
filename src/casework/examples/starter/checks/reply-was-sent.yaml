# Either answer needs a lookup of the message in the question, and must agree with its receipts.
# After you edit a check, pin it again with `casework lock`.
type: rule
rule: >-
  request.matches('\\b' + output.message + '\\b') &&
  receipts.exists(r, r.tool == 'cases.get' && r.outcome == 'ok' && r.data.case == output.message &&
    output.sent == r.data.observed.receipts.exists(s, s.tool == 'mail.send_reply' && s.outcome == 'ok'))
message: I could not verify whether a reply to that message was sent.
