"""The papers' tables, the benchmarks and the checks. Run each from the checkout:

python -m experiments.NAME
"""
