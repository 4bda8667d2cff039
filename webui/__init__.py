"""HTTP: the Flask app, its API and its page."""
