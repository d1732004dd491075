"""The page `report.html`, and its plots for notebooks, from finished numbers."""
