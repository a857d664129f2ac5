def signed(value: float) -> str:
    """One decimal place, or two where one would hide which side of zero the value is on."""
    return f"{value:+.{2 if abs(value) < 0.1 else 1}f}" if value else "0.0"
