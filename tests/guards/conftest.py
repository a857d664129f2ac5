from tests.support.delivery import contract, shop
from tests.support.harness import impatient, notes, root

__all__ = ["contract", "impatient", "notes", "root", "shop"]
