"""Reading the answer out of a reply.

Every pattern here does bounded work at each position, since replies can be long and degenerate.
Those that scan a whole reply open with a test of one character, which halves their time.
"""
