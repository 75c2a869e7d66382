"""Greenroom trains robot policies on Ray."""
