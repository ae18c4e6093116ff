# Puts each question to the bot in bot.py, and judges what it retrieves and answers.
cases: questions.yaml
target: bot:answer
metrics:
  faithfulness: 1.0
  contextual_recall: {pass_rate: 0.8}
