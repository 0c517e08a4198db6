description: Each weekday morning, propose a reminder for every request that has gone unanswered for a week.
type: cron
cron: "0 8 * * 1-5"
timezone: America/New_York
# On a server, add a user of this name with the reviewer role and no groups: it can start work, and approve nothing.
user: claims-desk
agent: chaser
task: Chase the requests that are 7 or more days old.
