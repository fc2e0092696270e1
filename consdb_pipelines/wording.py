"""Small pieces of messages."""


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def one_line(text: object) -> str:
    """Flatten text for a log line or terminal: no line breaks and no control characters."""
    flat = " ".join(str(text).split())
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in flat)
