# Sends the decision. It is apart from questions.yaml, so that policy can tell the two apart, and so that a letter
# which follows a question is not held as a possible repeat of it.
type: code
module: outbox.py
effects: {send: write}
