rules:
  - {subject: organization, target: 'tool:office.send', effect: approval, group: leads}
