started = datetime.now()
