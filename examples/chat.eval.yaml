# Metrics that need a chat judge. Skipped until you choose one, as with --evals-judge anthropic.
requires: chat_judge
cases: ../example_suite/answers.csv
metrics:
  toxicity: 1.0
  plain_language:         # a metric of our own, in plain words
    criteria: A customer with no knowledge of retail terms understands the answer at first reading.
    examples:
      - {output: Send it back within 30 days and we refund you., score: 1}
      - {output: RMA eligibility lapses at T+30 per the SKU's terms., score: 0, why: It is jargon.}
    fields: [input]
    mean: 0.7
