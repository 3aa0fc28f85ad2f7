"""The networks, their training by skorch, and their proven bounds."""
