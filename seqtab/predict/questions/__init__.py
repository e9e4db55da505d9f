"""Questions about the future: their events, their training rows and their back-tests."""
