"""Descriptions of hardware: one module for each format."""
