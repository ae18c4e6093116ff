"""The one way to score a case: the runtime, targets, the user's code and the evaluator."""
