# The same two versions, scored by the rubric and judged in blind pairs. It sets no bar.
# Skipped under the embedded judge: run it with --evals-judge anthropic, or another chat model.
cases: questions.yaml
requires: chat_judge
candidates:
  pitch: bot:answer_with_pitch
  plain: bot:answer
mode: hybrid
rubric: v1
