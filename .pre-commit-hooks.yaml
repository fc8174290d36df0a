- id: skipjack
  name: Skipjack
  description: Reviews the commit for skips, verdicts and time budgets that cannot hold.
  entry: skipjack check --base HEAD
  language: python
  pass_filenames: false
  require_serial: true
