from tests.support.harness import impatient, notes, root

__all__ = ["impatient", "notes", "root"]
