"""Names come from users' files and code, and must not be able to steer a terminal or to forge a line."""


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
