{
  "cases": "rows.jsonl",
  "candidates": {
    "large": "openai:gpt-4.1",
    "small": "openai:gpt-4.1-mini"
  },
  "metrics": {
    "faithfulness": 0
  }
}