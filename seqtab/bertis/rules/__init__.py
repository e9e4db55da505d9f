"""Exact rules that propose a missing term in integer arithmetic. Start at `propose.py`."""
