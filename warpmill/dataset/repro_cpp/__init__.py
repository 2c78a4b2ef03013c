"""Writes one C++ or CUDA file that runs a row's standalone code on its test case."""
