# Is the bot more faithful without its sales pitch? The gate passes only if the cases show it.
cases: ../example_suite/questions.yaml
candidates:
  pitch: example_suite.bot:answer_with_pitch
  plain: example_suite.bot:answer
metrics:
  faithfulness: 1.0
gates:
  - {candidate: plain, beats: pitch}   # which makes pitch the control: its low scores fail nothing
