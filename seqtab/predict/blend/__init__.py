"""The blend of boosted trees and a neural network that makes a prediction."""
