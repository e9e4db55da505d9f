"""Predicts the answers to questions and the labels of users, and says why."""
