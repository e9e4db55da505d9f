"""The families of exact rules. Each rule yields proposals for the gap, or none if it fails."""
