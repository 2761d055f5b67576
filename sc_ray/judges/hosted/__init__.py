"""Judges behind an API: Gemini, or any OpenAI-compatible endpoint."""
