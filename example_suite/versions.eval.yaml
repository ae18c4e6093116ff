# Is the bot more faithful without its sales pitch? The gate passes only if the cases show it.
cases: questions.yaml
candidates:
  pitch: bot:answer_with_pitch
  plain: bot:answer
metrics:
  faithfulness: 1.0
gates:
  - {candidate: plain, beats: pitch}   # which makes pitch the control: its low scores fail nothing
