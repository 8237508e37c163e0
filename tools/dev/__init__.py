"""What serves development only: nothing in this folder is installed."""
