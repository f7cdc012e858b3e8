"""Reading dates, timestamps and numbers as people type them."""
