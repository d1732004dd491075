"""Every strategy, precision and export, on whatever devices there are."""
