from flask import Blueprint
from flask_login import login_required

pages = Blueprint("pages", __name__)


@pages.get("/orders")
@login_required
def orders() -> str:
    return "Your orders"


@pages.get("/export")  # from before the rule: `new_only` lets it stay
def export() -> str:
    return "All orders"
