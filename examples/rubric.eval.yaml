# The same two versions, scored by the rubric and judged in blind pairs. It sets no bar.
# Skipped under the embedded judge: run it with --evals-judge anthropic, or another chat model.
cases: ../example_suite/questions.yaml
requires: chat_judge
candidates:
  pitch: example_suite.bot:answer_with_pitch
  plain: example_suite.bot:answer
mode: hybrid
rubric: v1
