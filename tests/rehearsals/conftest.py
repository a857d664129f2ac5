from tests.support.delivery import contract, shop
from tests.support.harness import impatient, notes, root, shared_browser

__all__ = ["contract", "impatient", "notes", "root", "shared_browser", "shop"]
