@pages.post("/refund")
def refund():
    return "Refunded"
