"""The models that the probe is compared with: boosted trees and logistic regression."""
