"""Bot detection that needs only known humans, and keeps a chosen false-positive rate.

Bots are expected wherever known humans are rarer than they are overall. The known humans are split
in two. The training set fits a score that measures this rarity (`detector`), from clusters of
embeddings (`clusters`, `heuristics`) and a logistic regression. The calibration set then fixes the
threshold above which a user is flagged (`calibration`). Known bots only measure recall
(`validation`). `stage` runs these steps in order.
"""
