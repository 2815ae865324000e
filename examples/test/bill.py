def split(cents: int, guests: int) -> list[int]:
    each, rest = divmod(cents, guests)
    return [each + (guest < rest) for guest in range(guests)]
