# Failures that are tolerated while they score no lower. Any other fails gate[no_new_failures].
# `verdict accept` rewrites this file and keeps each `reason`. An entry lapses when its case's
# input or reference, of which `task` is a hash, changes.
format: 1
failures:
- case: cost
  metric: contains
  question: Is it free?
  score: 0.0
  task: 4d45b58003a3
  reason: ''
