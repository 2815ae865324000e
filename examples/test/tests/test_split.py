from bill import split


def test_no_cent_is_lost():
    assert sum(split(1000, 3)) == 1000
