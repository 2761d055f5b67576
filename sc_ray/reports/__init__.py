"""Figures for people: grids of text, plain words and the HTML report."""
