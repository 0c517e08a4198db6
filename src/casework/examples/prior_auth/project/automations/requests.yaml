# Each file or subfolder in arrivals/ is a case. To take requests by mail, replace this file with:
#   type: mailbox
#   host: imap.example.com
#   username: requests@example.com
#   password: "${setup.mail_password}"
#   workflow: prior-auth
#   user: mailroom
type: folder
path: arrivals
workflow: prior-auth
user: mailroom
every: 10s
quiet: 2s
