"""The programs that the judge's command may start, and how each is kept from the user's files.

The prompt holds the change's text, and the answer is published. So a program must give the model no tool, and must
not attach a file because the prompt names it.
"""
