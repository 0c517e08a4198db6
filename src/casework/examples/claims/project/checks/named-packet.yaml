# The answer is about the packet in the question. Where that says "packet 37", no other number in it will do.
type: rule
rule: >-
  request.matches(
    (request.matches('(?i)\\bpacket[\\s#:]*\\d') ? '(?i)\\bpacket[\\s#:]*' : '(^|[^\\w-])') +
    output.packet.replace('.', '[.]') + '($|[^\\w-])')
message: I answer about one packet at a time. Name it, as in "packet 37".
