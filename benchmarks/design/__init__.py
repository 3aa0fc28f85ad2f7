"""What does each part add, and do the claims of the two papers show?"""
