ITEMS = {"soup": 650, "bread": 205}

for name, cents in (*ITEMS.items(), ("total", sum(ITEMS.values()))):
    print(f"{name:8}{cents / 100:6.2f}")
