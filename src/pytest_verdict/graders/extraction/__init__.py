"""Finding the answer that a reply commits to.

The reference never decides between two answers, so naming the right one in passing earns nothing.
Every pattern here does bounded work at each position, since replies can be long and degenerate.
"""
