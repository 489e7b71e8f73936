"""What people read: progress, the terminal summary and the HTML page."""
