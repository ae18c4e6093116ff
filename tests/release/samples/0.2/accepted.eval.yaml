{
  "cases": "rows.jsonl",
  "target": "openai:gpt-4.1",
  "metrics": {
    "contains": "30 days"
  }
}