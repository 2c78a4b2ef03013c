"""Reading the data folder: the recipes, and Warp's overloads."""
