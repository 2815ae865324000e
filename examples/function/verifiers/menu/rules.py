import json
from pathlib import Path


def check_menu(path: Path) -> tuple[bool, str]:
    """A menu is a JSON object of dishes and their prices, in whole cents above zero."""
    try:
        menu = dict(json.loads(path.read_text(encoding="utf-8")))
    except (ValueError, TypeError) as error:
        return False, f"not a JSON object: {error}"
    for dish, price in menu.items():
        if type(price) is not int or price <= 0:
            return False, f"{dish} costs {price!r}; give whole cents above zero"
    return True, f"{len(menu)} dishes"
