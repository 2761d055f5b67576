"""What a judge is asked, and how its reply is written and read."""
