id: time-zone
language: python
severity: error
message: give a time zone, as in datetime.now(UTC)
rule:
  any:
    - pattern: $CLOCK.now()
    - pattern: $CLOCK.utcnow()
