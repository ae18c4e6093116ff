{
  "cases": [
    {
      "id": "talk",
      "turns": [
        "Hello.",
        "Is it free?"
      ],
      "checks": {
        "contains": "free"
      }
    }
  ],
  "target": "openai:gpt-4.1"
}