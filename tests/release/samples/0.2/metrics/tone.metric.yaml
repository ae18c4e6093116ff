# Review the steps, then commit this file. Changing them makes a new version.
format: 1
criteria: It is polite.
steps:
- Statement 36ca8d55e1 is a placeholder sentence of ordinary length.
- Statement 36ca8d55e1 is a placeholder sentence of ordinary length.
- Statement 36ca8d55e1 is a placeholder sentence of ordinary length.
- Statement 36ca8d55e1 is a placeholder sentence of ordinary length.
- Statement 36ca8d55e1 is a placeholder sentence of ordinary length.
- Statement 36ca8d55e1 is a placeholder sentence of ordinary length.
threshold: 0.7
steps_by: openai:gpt-4.1
