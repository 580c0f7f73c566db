"""How many outliers of 300 µs get their cause, in a function that usually takes 5 µs."""

from common import ROOT, output, saved, slowcall, table

COUNT = 300
# The argument of the program, and what a cause says if it names what was planted.
KINDS = {
    "Page faults": ("faults", "page faults"),
    "Preemption": ("preemption", "preempted"),
    "Computing, between page faults": ("beside-faults", "page faults"),
    "Computing, between preemptions": ("beside-preemption", "preempted"),
}


def among_worst(kind: str, words: str, inside: str) -> str:
    """The share of the undisturbed outliers whose `why` has the words."""
    options = ["-f", "work@outliers", "--describe", "work: {arg0:i64}", "--keep", 3 * COUNT, "--inside", inside]
    *planted, _ = output(*slowcall(*options), "./outliers", kind, COUNT).split()
    whys = {call["description"]: call["why"] for call in saved("work")["worst"]}
    named = sum(words in whys.get(outlier, "") for outlier in planted)
    return f"{named} of {len(planted)} ({named / max(len(planted), 1):.0%})"


def counted(kind: str, words: str) -> str:
    """Late calls have no names, so their count is given beside the program's own."""
    *planted, disturbed = output(*slowcall("-f", "work@outliers"), "./outliers", kind, COUNT).split()
    named = sum(cause["calls"] for cause in saved("work")["causes"] if words in cause["why"])
    return f"{named}, for {len(planted)} outliers and {disturbed} disturbed calls"


def shares() -> None:
    output("gcc", "-O2", "-pthread", ROOT / "tests/programs/outliers.c", "-o", "outliers")
    table(
        ["Outlier", "Cause", "Worst calls", "With `--inside off`", "Late calls counted"],
        (
            [name, words, among_worst(kind, words, "auto"), among_worst(kind, words, "off"), counted(kind, words)]
            for name, (kind, words) in KINDS.items()
        ),
    )
