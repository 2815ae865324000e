@pages.post("/refund")
@login_required
def refund():
    return "Refunded"


@pages.get("/about")
@public
def about():
    return "A store"
