"""The gateway that every model call goes through, and the providers behind it."""
