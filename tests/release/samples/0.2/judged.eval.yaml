{
  "cases": "rows.jsonl",
  "target": "openai:gpt-4.1",
  "metrics": {
    "faithfulness": {
      "mean": 0.5
    },
    "tone": 0
  }
}