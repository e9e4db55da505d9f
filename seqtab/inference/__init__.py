"""Using trained models from Python, a script or a schedule."""
