"""Measuring methods: the papers' tables, and comparisons on users' images."""
