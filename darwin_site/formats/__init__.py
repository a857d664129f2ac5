"""How Django itself writes dates, as in the admin. FORMAT_MODULE_PATH names this package."""
