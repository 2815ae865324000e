def is_spam(subject: str) -> bool:
    return any(word in subject.lower() for word in ("free", "winner", "urgent"))
