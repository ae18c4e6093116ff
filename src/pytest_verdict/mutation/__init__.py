"""Mutation testing: spoiling passing cases in ways that are surely wrong, and scoring them anew."""
