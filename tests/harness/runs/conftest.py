from tests.support.harness import notes, root

__all__ = ["notes", "root"]
