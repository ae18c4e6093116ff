# Answers saved from a support bot. Two of them invent policy.
cases: answers.csv
metrics:
  faithfulness:
    threshold: 1.0   # an answer passes when all of its claims are supported ...
    mean: 0.8        # ... and the suite passes when the mean is at least 0.8
