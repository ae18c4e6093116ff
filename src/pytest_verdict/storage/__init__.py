"""What outlives a run: cached replies, the spending ledger and the history."""
