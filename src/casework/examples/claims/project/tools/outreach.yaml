type: code
module: outreach.py
effects: {request_document: write, send_reminder: write, find_request: read, overdue_requests: read}
# The runtime sets the packet, so no document can talk a model into writing about another one.
bind: {request_document: {packet: "${case.id}"}}
# One request for each document of a packet, however it is worded and however often the packet is reviewed.
# If another packet comes under the same id, its approver is shown the earlier request, and decides.
# A reminder has no key, since its arguments recur with the ids. The tool itself sends one for each request.
key: {request_document: "${case.id}/${args.document}"}
# After a crash in the middle of sending, this says whether the mail went out.
reconcile: {request_document: find_request, send_reminder: find_request}
