# Asks the prescriber for what is missing. Mail lands in outbox/, so that the example needs no service.
# To really send it, add `mail_password: {type: secret}` to `setup` in casework.yaml, put
# CASEWORK_SETUP_MAIL_PASSWORD in .env, and replace this file and letters.yaml with:
#   type: mail
#   host: smtp.example.com
#   username: requests@example.com
#   password: "${setup.mail_password}"
#   sender: requests@example.com
#   bind:   # a request that did not come by mail has no sender, so the clerks get its mail to pass on
#     send: {to: "${has(case.fields.sender) && case.fields.sender != null ? case.fields.sender : 'clerks@example.com'}"}
type: code
module: outbox.py
effects: {send: write}
