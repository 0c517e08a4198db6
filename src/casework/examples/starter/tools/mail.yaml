type: code
module: mail.py
effects: {send_reply: write}
bind: {send_reply: {message: "${case.id}"}}   # set by the runtime, hidden from the model
key: {send_reply: "${case.id}"}               # one reply to a message, however often it is handled
# If another message comes under the same name, its approver is shown the earlier reply, and decides.
