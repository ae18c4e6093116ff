# Answers saved from a support bot. Two of them invent policy: relevant, and yet unfaithful.
cases: answers.csv
metrics:
  answer_relevancy: 0.5   # at least half of each answer is to the point
  faithfulness:
    threshold: 1.0        # an answer passes when all of its claims are supported ...
    mean: 0.8             # ... and the suite passes when the mean is at least 0.8
