@login_required
@pages.route("/refund")
def refund():
    return "Refunded"
