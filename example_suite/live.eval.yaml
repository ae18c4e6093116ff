# Puts each question to the bot in bot.py, and judges what it retrieves and answers. Two questions
# go wrong, and the summary says of each whether the retriever or the generator is the cause.
cases: questions.yaml
target: bot:answer
metrics:
  recall@2: {mean: 0.8}                 # the retriever, by ids ...
  contextual_recall: {pass_rate: 0.8}   # ... and by what the passages say
  faithfulness: 1.0                     # the generator invents nothing ...
  contains: {pass_rate: 0.7}            # ... and quotes the expected sentence
