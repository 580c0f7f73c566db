"""Keeps attributes under keys that say so when they are compared."""


class Key(str):
    __hash__ = str.__hash__

    def __eq__(self, other):
        if is_watched:
            print("slowcall ran the program's code")
        return False


def handle(*holders):
    pass


def holder(base, key):
    made = type("Holder", (base,), {})()
    made.__dict__[key] = 1
    return made


is_watched = False
bases = (object, tuple, Exception)
inherits = type("Derived", (type("Base", (), {Key("name"): 1}),), {})()
holders = [inherits, *(holder(base, key) for key in (Key("name"), "name") for base in bases)]
is_watched = True
handle(*holders)
