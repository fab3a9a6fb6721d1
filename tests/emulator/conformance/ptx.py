"""What the generators of PTX share."""

import re

HEADER = ".version 8.7\n.target sm_90a\n.address_size 64\n"


def expand(patterns):
    """Each of the words in `patterns`, with its braces expanded as a shell does."""
    found = []
    for word in patterns.split():
        choice = re.search(r"\{([^{}]*)\}", word)
        if not choice:
            found.append(word)
            continue
        for it in choice[1].split(","):
            found += expand(word[: choice.start()] + it + word[choice.end() :])
    return list(dict.fromkeys(found))


def vector(name, count):
    return "{" + ", ".join(f"{name}{i}" for i in range(count)) + "}"
