"""Decides which scene a page shows, and when. A `player` runs each page."""
