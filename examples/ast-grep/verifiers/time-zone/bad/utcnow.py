started = datetime.datetime.utcnow()
