"""What a fit can ask for, and how the parts merge."""
