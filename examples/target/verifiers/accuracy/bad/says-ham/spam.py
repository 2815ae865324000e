def is_spam(subject: str) -> bool:
    return False
